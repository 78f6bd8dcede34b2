"""featsift finds the few columns of a table that a model needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from featsift.store.migrate import find_old_modules
from featsift.version import __version__ as __version__

if TYPE_CHECKING:
    from featsift.api.assess import assess, compare
    from featsift.api.loading import load_run
    from featsift.api.search import FeatureSearch
    from featsift.rankers.ranker import Ranker
    from featsift.reducers.reducer import Reducer

__all__ = ["FeatureSearch", "Ranker", "Reducer", "assess", "compare", "load_run"]

# Loaded on first use: scikit-learn and numba take over a second to import.
_HOMES = {
    "FeatureSearch": "api.search",
    "Ranker": "rankers.ranker",
    "Reducer": "reducers.reducer",
    "assess": "api.assess",
    "compare": "api.assess",
    "load_run": "api.loading",
}

find_old_modules()  # which pickles and stored models name


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'featsift' has no attribute {name!r}")
    return getattr(import_module(f"featsift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
