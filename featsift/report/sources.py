"""From what a user has in hand to the result that is shown."""

from os import PathLike
from typing import Any

from featsift.errors import InputError
from featsift.store.result import HeldOut, Result
from featsift.store.run_folder import RunFolder


def result_of(run: Any, held_out: HeldOut | None = None, explained: bool = False) -> Result:
    """With `explained`, a search first works out its contributions and substitutes, if it still can."""
    if isinstance(run, str | PathLike):
        result = RunFolder(str(run)).result()
    elif hasattr(run, "_result"):  # FeatureSearch, which imports this package
        result = run._result(explained)
    else:
        raise InputError(f"A report needs a fitted FeatureSearch or a run folder, not {type(run).__name__}.")
    if held_out is None:
        return result
    if not isinstance(held_out, HeldOut):
        raise InputError(f"held_out is a {type(held_out).__name__}. Give what `assess` returned.")
    return result.model_copy(update={"held_out": held_out, "held_out_owed": False})
