"""A fitted stage in the run folder: its JSON, and beside it the transformer if it has one."""

from pathlib import Path
from typing import Any

from featsift.data.writing import atomic_path
from featsift.engine.run_folder import RunFolder
from featsift.engine.stages.fitted import Join, Keep, Map, Step
from featsift.errors import InputError


def store_step(folder: RunFolder, stage: str, step: Step, seconds: float) -> bool:
    """Write it unless it is there already. False if its transformer had to be left out."""
    if folder.has(_json_name(stage)):
        return True
    whole = not isinstance(step, Map) or _save_transformer(step.transformer, _transformer_path(folder, stage))
    fields = {key: value for key, value in vars(step).items() if key != "transformer"}
    folder.write(_json_name(stage), {"kind": type(step).__name__.lower(), **fields, "seconds": seconds})
    return whole


def recall_step(folder: RunFolder, stage: str) -> tuple[Step, float] | None:
    """The step and the seconds that its fit took, if an earlier run stored it whole."""
    if not folder.has(_json_name(stage)):
        return None
    stored = folder.read(_json_name(stage))
    if stored["kind"] == "map" and not _transformer_path(folder, stage).exists():
        return None
    return load_step(folder, stage), stored["seconds"]


def load_step(folder: RunFolder, stage: str) -> Step:
    stored = folder.read(_json_name(stage))
    if stored["kind"] == "keep":
        return Keep(stored["columns"], stored["dropped"])
    if stored["kind"] == "join":
        return Join(stored["picks"], stored["names"])
    return Map(_load_transformer(_transformer_path(folder, stage)), stored["names"], stored["carried"])


def _json_name(stage: str) -> str:
    return f"stage-{stage}.json"


def _transformer_path(folder: RunFolder, stage: str) -> Path:
    return folder.path / f"stage-{stage}.skops"


def _save_transformer(transformer: Any, path: Path) -> bool:
    """Whether it could be stored: `skops` cannot hold a lambda, for one."""
    from skops import io

    try:
        stored = io.dumps(transformer)
        io.loads(stored, trusted=io.get_untrusted_types(data=stored))
    except Exception:  # skops lets through whatever the object's own methods raise
        return False
    with atomic_path(path) as scratch:
        scratch.write_bytes(stored)
    return True


def _load_transformer(path: Path) -> Any:
    if not path.exists():
        raise InputError(
            f"The fitted stage {path} is missing, or could not be stored. Fit the search in Python and call "
            "its transform."
        )
    from skops import io

    return io.load(path, trusted=io.get_untrusted_types(file=path))
