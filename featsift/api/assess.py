"""`assess` and `compare`: how well searches' features will do on new rows."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from featsift.api.display import HeldOut
from featsift.api.preparing import checked_run, plain_table, prepare_run, prepare_table
from featsift.api.search import FeatureSearch
from featsift.assessment.holdout import HeldOutRows, with_other_rows
from featsift.assessment.splits import OuterFolds
from featsift.data.dataset import Dataset, make_dataset
from featsift.data.schema import Column, Schema
from featsift.errors import InputError, listing
from featsift.io.frames import converted
from featsift.store.run_folder import RESULT
from featsift.strategies.space import column_positions
from featsift.workflow.assessing import Holdout, Nested
from featsift.workflow.comparison import Comparison
from featsift.workflow.run import Run


def assess(
    search: FeatureSearch,
    X: Any,
    y: Any = None,
    cv: Any = 5,
    repeats: int = 1,
    permutations: int = 0,
    groups: Any = None,
    sample_weight: Any = None,
    time: Any = None,
    *,
    holdout: Any = None,
    offset: Any = None,
    **params: Any,
) -> HeldOut:
    """Repeat the whole search, stages included, inside outer folds, and score each on the rows left out.

    `search` is not changed. Its budget applies to each fold's search, and with its `run_dir` this resumes.

    Parameters
    ----------
    search : FeatureSearch
    X, y, groups, sample_weight, time, offset, **params
        As in `FeatureSearch.fit`.
    cv : int, splitter or iterable, default=5
        The outer folds.
    repeats : int, default=1
        How many times to split; all but the first shuffle the rows.
    permutations : int, default=0
        How many times to repeat it all with shuffled labels, as a control.
    holdout : (X, y), and if need be their sample_weight, groups and offset, default=None
        Instead of outer folds: search once, on `X`, and score the answer on these other rows. Rows of `X` that
        share a group with them, or are copies of them, are not searched.

    Returns
    -------
    An object with `score`, `fold_scores` and their `spread`; `baseline_score` (all features), `forced_score`
    and `featureless_score`; `sizes`, `frequencies` (name to share of folds) and `stability`;
    `permutation_scores` and `p_value`; the score's 95% `interval`, and `differences` from "baseline", "forced"
    and "featureless", each with `value` and `interval`; and `predictions`, a pyarrow Table.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> search = FeatureSearch("ridge", strategy="forward", n_features=2)
    >>> assess(search, *load_diabetes(return_X_y=True, as_frame=True)).frequencies
    {'bmi': 1.0, 's5': 1.0}
    """
    run, rows = _prepared(
        _checked(search, "assess"), holdout, X, y, groups, sample_weight, time, params | {"offset": offset}
    )
    for note in filter(None, [run.restart_note, *(rows.notes if rows else ())]):
        warnings.warn(note, stacklevel=2)
    if rows:
        if repeats != 1 or permutations:
            raise InputError(
                "repeats and permutations belong to outer folds, which holdout replaces. Drop one."
            )
        assessment = Holdout(run, rows, timed=False)
        with run.open():
            deadline = run.config.max_time and monotonic() + run.config.max_time
            held_out = run.select(deadline, assessment, explains=run.folder.durable).held_out
        if held_out is None:
            raise KeyboardInterrupt
        return HeldOut(**dict(held_out))
    nested = Nested(run, OuterFolds(cv, repeats, permutations))
    with run.open():
        held_out = nested.execute(seconds_each=run.config.max_time)
        assert held_out is not None  # there is no deadline
        if run.folder.has(RESULT):
            run.record.save(run.folder.result().but(held_out=held_out))
        else:
            run.record.update(state="finished")
    return HeldOut(**dict(held_out))


def compare(
    searches: Mapping[str, FeatureSearch],
    X: Any,
    y: Any = None,
    cv: Any = 5,
    repeats: int = 1,
    permutations: int = 0,
    groups: Any = None,
    sample_weight: Any = None,
    time: Any = None,
    *,
    offset: Any = None,
) -> Comparison:
    """Assess several searches on the same outer folds, with the workers of the first. Nothing is stored.

    Parameters
    ----------
    searches : dict
        From a name to a FeatureSearch. They need the same `scoring`, and are not changed.
    X, y, cv, repeats, permutations, groups, sample_weight, time, offset
        As in `assess`.

    Returns
    -------
    An object whose `table` is a pyarrow Table with a line for each search, best first: `name`, `score`,
    `spread`, `fold_scores`, `stability`, `baseline_score`, `size`, `seconds`, and `error` if it did not run.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> searches = {f"{k} of 10": FeatureSearch("ridge", "forward", n_features=k) for k in (1, 3)}
    >>> compare(searches, *load_diabetes(return_X_y=True)).table["name"].to_pylist()
    ['3 of 10', '1 of 10']
    """
    if not isinstance(searches, Mapping) or not searches:
        raise InputError("compare takes a dict from names to searches, such as {'default': FeatureSearch()}.")
    runs = {
        str(name): partial(
            prepare_run,
            clone(_checked(one, "compare")).set_params(run_dir=None),
            X,
            y,
            groups,
            sample_weight,
            time,
            offset=offset,
        )
        for name, one in searches.items()
    }
    comparison = Comparison()
    cv = list(cv) if isinstance(cv, Iterable) and not isinstance(cv, str) else cv  # each search uses it
    comparison.assess(runs, OuterFolds(cv, repeats, permutations))
    for name, reason in comparison.refusals.items():
        warnings.warn(f"{name} did not run: {reason}", stacklevel=2)
    return comparison


def _checked(search: Any, function: str) -> FeatureSearch:
    if not isinstance(search, FeatureSearch):
        raise InputError(
            f"{function} takes a FeatureSearch, not {type(search).__name__}. Put other steps in its stages."
        )
    return search


def _prepared(
    search: FeatureSearch,
    holdout: Any,
    X: Any,
    y: Any,
    groups: Any,
    weights: Any,
    time: Any,
    params: dict[str, Any],
) -> tuple[Run, HeldOutRows | None]:
    """The held-out rows come first, since they decide which others are searched."""
    config, data, schema, set_aside = prepare_table(search, X, y, groups, weights, time, params)
    if holdout is not None and data.params:
        raise InputError(
            f"The held-out rows have no {next(iter(data.params))}. Leave it out, or use outer folds."
        )
    left_out = [*column_positions(config.exclude, data.names, "exclude"), *map(data.names.index, set_aside)]
    rows = None if holdout is None else _held_out_rows(data, schema, holdout, left_out)
    searched, notes = (rows.searched, rows.notes) if rows else (data, [])
    stored = {} if searched is data else {"unsearched": data.n_rows - searched.n_rows}
    return checked_run(config, searched, schema, set_aside, stored=stored, notes=notes), rows


def _held_out_rows(data: Dataset, schema: Schema, holdout: Any, left_out: list[int]) -> HeldOutRows:
    """`left_out` are the columns that are no features."""
    if not isinstance(holdout, tuple | list) or len(holdout) not in (2, 3, 4, 5):
        raise InputError(
            "holdout must be the held-out rows as (X, y), or (X, y, sample_weight, groups, offset)."
        )
    X, y, weights, groups, offset = (*holdout, None, None, None)[:5]
    if groups is not None and data.groups is None:
        raise InputError("holdout has groups, and X has none. Give those of X as groups.")
    try:
        other = make_dataset(
            plain_table(X, data.names), y, task=data.task, groups=groups, weights=weights, offset=offset
        )
    except InputError as error:
        raise InputError(f"In holdout: {error}") from None
    if isinstance(data.X, pd.DataFrame) and isinstance(other.X, pd.DataFrame):
        place = {name: column for column, name in enumerate(other.names)}
        if absent := [name for name in data.names if name not in place]:
            raise InputError(f"holdout lacks the column(s) {listing(absent)}. Give it the columns of X.")
        other = other.columns(np.array([place[name] for name in data.names]))
    if other.n_features != data.n_features:
        raise InputError(f"holdout has {other.n_features} columns, and X {data.n_features}. Give the same.")
    groups, columns = None if groups is None else pd.Series(other.groups), np.arange(data.n_features)
    unread = {data.names[column]: Column(kind="text") for column in left_out}
    X = converted(other.X, data.names, schema.model_copy(update={"columns": schema.columns | unread}))
    return with_other_rows(data, X, other.target, other.weights, groups, columns=np.delete(columns, left_out))
