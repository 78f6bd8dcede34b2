"""A fitted stage in the run folder: its JSON, and beside it the transformer if it has one."""

import warnings
from contextlib import suppress

from featsift.engine.stages.fitted import Join, Keep, Map, Step
from featsift.errors import InputError
from featsift.store.folder import Damaged, Folder
from featsift.store.objects import load_object, other_sklearn, save_object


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
    name = f"stage-{stage}.skops"
    with suppress(InputError, KeyError):
        if not other_sklearn(folder, name):
            return load_step(folder, stage), folder.read(f"stage-{stage}.json")["seconds"]
    if folder.has(name) and folder.has(f"stage-{stage}.json"):
        warnings.warn(
            "A stored stage is fitted again: it is damaged, not trusted, or from other versions of its libraries.",
            stacklevel=2,
        )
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
