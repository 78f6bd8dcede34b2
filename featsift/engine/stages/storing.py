"""A fitted stage in the run folder: its JSON, and beside it the transformer if it has one."""

from featsift.engine.stages.fitted import Join, Keep, Map, Step
from featsift.errors import InputError
from featsift.store.folder import Damaged, Folder
from featsift.store.objects import load_object, save_object


def store_step(folder: Folder, stage: str, step: Step, seconds: float) -> bool:
    """False if its transformer had to be left out."""
    name = f"stage-{stage}.skops"
    saved = isinstance(step, Map) and save_object(step.transformer, folder, name)
    fields = {key: value for key, value in vars(step).items() if key != "transformer"}
    content = {"kind": type(step).__name__.lower(), **fields, "seconds": seconds}
    folder.write(f"stage-{stage}.json", content, beside=[name] * saved)
    return saved or not isinstance(step, Map)


def recall_step(folder: Folder, stage: str) -> tuple[Step, float] | None:
    """The step and the seconds that its fit took, if an earlier run stored it whole, and it may be built."""
    try:
        return load_step(folder, stage), folder.read(f"stage-{stage}.json")["seconds"]
    except (InputError, KeyError):
        return None


def load_step(folder: Folder, stage: str) -> Step:
    name = f"stage-{stage}.json"
    stored = folder.read(name) if folder.has(name) else {}
    try:
        if stored["kind"] == "keep":
            return Keep(stored["columns"], stored["dropped"])
        if stored["kind"] == "join":
            return Join(stored["picks"], stored["names"])
        return Map(load_object(folder, f"stage-{stage}.skops"), stored["names"], stored["carried"])
    except KeyError:
        raise Damaged(
            f"{folder.path / name} is missing or damaged. Resume the run, which rebuilds it."
        ) from None
