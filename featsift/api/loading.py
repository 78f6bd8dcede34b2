"""`load_run`: a run folder as a fitted search."""

from os import PathLike, fspath

import numpy as np

from featsift.api.search import FeatureSearch
from featsift.store.run_folder import RunFolder
from featsift.workflow.final_model import load_final_model
from featsift.workflow.run import Run
from featsift.workflow.stored_run import load_selection, stored_parameters


def load_run(path: str | PathLike[str], trust: bool = False) -> FeatureSearch:
    """A fitted FeatureSearch from a run folder of either interface. It needs no data, and writes nothing.

    Parameters
    ----------
    path : path
        The run folder.
    trust : bool, default=False
        Also build stored objects of types that featsift does not know. Only for a folder that you trust.
    """
    folder = RunFolder(fspath(path), trust)
    selection, names = load_selection(folder)
    search = FeatureSearch(**stored_parameters(folder))
    search._adopt(selection, selection.result)
    search._names, search._folder, search.n_features_in_ = names, folder, len(names)
    search._schema = folder.schema()
    search._final_model = load_final_model(folder, selection.result.chosen.features)
    search.refit = search._final_model is not None
    if "columns" in folder.description() or names != tuple(f"x{column}" for column in range(len(names))):
        search.feature_names_in_ = np.array(names, dtype=object)
    return search


def end_as_search(run: Run) -> None:
    """For a run that no FeatureSearch began, so that its callbacks get one too."""
    search = FeatureSearch(**dict(run.config))
    search.feature_names_in_, search.n_features_in_ = np.array(run.table.names, object), run.table.n_features
    search._end(run)
