"""From what a user has in hand to the result that is shown."""

from contextlib import suppress
from os import PathLike
from typing import Any

from sklearn.utils.validation import check_is_fitted

from featsift.api.recording import load_result
from featsift.api.result import HeldOut, Result
from featsift.api.search import FeatureSearch
from featsift.engine.run_folder import RunFolder
from featsift.errors import InputError


def result_of(run: Any, held_out: HeldOut | None = None, explained: bool = False) -> Result:
    """With `explained`, a search first works out its contributions and substitutes, if it still can."""
    if isinstance(run, str | PathLike):
        result = load_result(RunFolder(str(run)))
    elif isinstance(run, FeatureSearch):
        check_is_fitted(run)
        result = run._selection.result
        with suppress(AttributeError):  # a pickled search no longer has its data
            result = run._explained() if explained else result
    else:
        raise InputError(f"A report needs a fitted FeatureSearch or a run folder, not {type(run).__name__}.")
    if held_out is None:
        return result
    if not isinstance(held_out, HeldOut):
        raise InputError(f"held_out is a {type(held_out).__name__}. Give what `assess` returned.")
    return result.model_copy(update={"held_out": held_out})
