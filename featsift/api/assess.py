"""`assess`: how well a search's features will do on new rows."""

from typing import Any

from featsift.api.assessing import Nested
from featsift.api.recording import load_result, recording
from featsift.api.result import HeldOut
from featsift.api.search import FeatureSearch, prepare_run
from featsift.engine.run_folder import RESULT, RunFolder
from featsift.errors import InputError


def assess(
    search: FeatureSearch,
    X: Any,
    y: Any,
    cv: Any = 5,
    repeats: int = 1,
    permutations: int = 0,
    groups: Any = None,
    sample_weight: Any = None,
    time: Any = None,
) -> HeldOut:
    """Repeat the whole search, stages included, inside outer folds, and score each on the rows left out.

    `search` is not changed. Its budget applies to each fold's search, and with its `run_dir` this resumes.

    Parameters
    ----------
    cv : int, splitter or iterable, default=5
        The outer folds.
    repeats : int, default=1
        How many times to split; all but the first shuffle the rows.
    permutations : int, default=0
        How many times to repeat it all with shuffled labels, as a control.

    Returns
    -------
    An object with `score`, `fold_scores` and their `spread`; `baseline_score` (all features), `forced_score`
    and `featureless_score`; `sizes`, `frequencies` (name to share of folds) and `stability`;
    `permutation_scores` and `p_value`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> search = FeatureSearch("ridge", strategy="forward", n_features=2)
    >>> assess(search, *load_diabetes(return_X_y=True, as_frame=True)).frequencies
    {'bmi': 1.0, 's5': 1.0}
    """
    if not isinstance(search, FeatureSearch):
        raise InputError(
            f"assess takes a FeatureSearch, not {type(search).__name__}. Put other steps in its stages."
        )
    run = prepare_run(search, X, y, groups, sample_weight, time)
    nested, folder = Nested(run, cv, repeats, permutations), RunFolder(search.run_dir)
    with recording(run, folder) as (session, record):
        held_out = nested.execute(session, folder, seconds_each=run.options.max_time)
        if folder.has(RESULT):
            record.save(load_result(folder).model_copy(update={"held_out": held_out}))
        else:
            record.update(state="finished")
    return held_out
