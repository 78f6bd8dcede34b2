"""featsift finds the few columns of a table that a model needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featsift.api.assess import assess
    from featsift.api.ranker import Ranker
    from featsift.api.reducer import Reducer
    from featsift.api.search import FeatureSearch

__version__ = "0.1.0"
__all__ = ["FeatureSearch", "Ranker", "Reducer", "assess"]

# Loaded on first use: scikit-learn and numba take over a second to import.
_HOMES = {
    "FeatureSearch": "api.search",
    "Ranker": "api.ranker",
    "Reducer": "api.reducer",
    "assess": "api.assess",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'featsift' has no attribute {name!r}")
    return getattr(import_module(f"featsift.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
