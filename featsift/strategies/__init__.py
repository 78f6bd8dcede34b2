"""Search strategies. Pass a name, or an object such as `FUSE(n_trees=64)`, as `FeatureSearch(strategy=)`."""

from typing import TYPE_CHECKING, Any

from featsift.registry import Entry, Registry

if TYPE_CHECKING:
    from featsift.strategies.protocol import Strategy

STRATEGIES: "Registry[Strategy]" = Registry(
    "strategy",
    __name__,
    [
        Entry("fuse", "fuse.strategy:FUSE", "Tree search that finds features which matter only together."),
        Entry("c-fuse", "fuse.strategy:CFUSE", "FUSE with every branch open, steered by local averages."),
        Entry("rand-rave", "fuse.strategy:RandRave", "FUSE's baseline: averages over random subsets."),
    ],
)

__all__ = list(STRATEGIES.targets())


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return STRATEGIES.load(STRATEGIES.targets()[name])
