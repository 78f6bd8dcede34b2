"""Reading a run folder back: its selection, and the settings that it was asked with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from featsift.engine.stages.runner import load_stages
from featsift.store.archive import ARCHIVE
from featsift.store.result import Result
from featsift.store.run_folder import RESULT, RunFolder
from featsift.strategies.protocol import beats
from featsift.workflow.config import SearchConfig
from featsift.workflow.identity import rebuild
from featsift.workflow.selection import Selection

WHOLE = ("finished", "nothing_new")


def load_selection(folder: RunFolder) -> tuple[Selection, tuple[str, ...]]:
    """With the names of the table's columns."""
    result, (names, left_out) = folder.result(), folder.columns()
    stages = load_stages(folder, result.stages)
    inputs = np.delete(np.arange(len(names)), left_out)
    place = {names[column]: column for column in inputs.tolist()}
    origins = np.array([place.get(name, -1) for name in result.candidates])
    return Selection(result, inputs, stages, origins), tuple(names)


@contextmanager
def keeping_the_better(folder: RunFolder) -> Iterator[Callable[[Selection], Selection]]:
    """Around a search. Gives a function from its selection to that or, if it got less far, the stored one."""
    if not folder.has(RESULT) or not folder.has(ARCHIVE):
        yield lambda selection: selection
        return
    earlier, archive, aside = folder.result(), folder.path / ARCHIVE, folder.path / f".{ARCHIVE}"
    archive.replace(aside)  # the search writes it anew

    def better(selection: Selection) -> Selection:
        if not _got_less_far(selection.result, earlier):
            aside.unlink()
            return selection
        note = "This budget is smaller than an earlier one, so the earlier answer stands."
        notes = list(dict.fromkeys([*earlier.notes, note]))
        stop = selection.result.stop_reason if earlier.stop_reason == "interrupted" else earlier.stop_reason
        kept = earlier.but(notes=notes, stop_reason=stop)
        return replace(load_selection(folder)[0], result=kept)

    try:
        yield better
    finally:
        if aside.exists():
            aside.replace(archive)


def _got_less_far(now: Result, earlier: Result) -> bool:
    """Every budget cuts the same sequence, so the longer cut is the better."""
    again = [bool(one.surrogate and one.surrogate.searched_again) for one in (now, earlier)]
    if again[0] != again[1]:  # the model's own search follows the surrogate's, and counts anew
        return again[1]
    if (now.proposer or earlier.proposer) and (now.stop_reason in WHOLE) != (earlier.stop_reason in WHOLE):
        return earlier.stop_reason in WHOLE  # the default's work is not in its count of evaluations
    if now.stop_reason in WHOLE:  # an earlier budget may have taken it past its own end
        return earlier.stop_reason not in WHOLE and now.evaluations < earlier.evaluations
    if now.evaluations != earlier.evaluations:
        return now.evaluations < earlier.evaluations
    return earlier.stop_reason in WHOLE or beats(earlier.chosen.score, now.chosen.score)


def stored_parameters(folder: RunFolder) -> dict[str, Any]:
    """A user's own objects are known only by their descriptions, which stand in their place."""
    description = folder.description()
    parameters = {
        key: one for key, one in description["settings"].items() if key in SearchConfig.model_fields
    }
    parameters["estimator"] = parameters.get("estimator") or description.get("default_model")
    for key in ("strategy", "stages"):
        with suppress(KeyError):
            parameters[key] = rebuild(parameters[key])
    return parameters | {"cv": folder.result().n_folds}
