"""Search strategies. Pass a name, or an object such as `FUSE(n_trees=64)`, as `FeatureSearch(strategy=)`."""

from typing import TYPE_CHECKING, Any

from featsift.registry import Entry, Registry

if TYPE_CHECKING:
    from featsift.strategies.protocol import Strategy

STRATEGIES: "Registry[Strategy]" = Registry(
    "strategy",
    __name__,
    [
        Entry("forward", "forward:Forward", "Add the best feature, step by step."),
        Entry("backward", "backward:Backward", "From all features, drop the least useful, step by step."),
        Entry("floating", "floating:Floating", "Stepwise search that takes back steps when that helps."),
        Entry("guided", "guided.strategy:Guided", "For costly models: few fits, steered by importances."),
        Entry("evidence", "evidence.strategy:Evidence", "Add features while they beat chance columns."),
        Entry(
            "spike-and-slab",
            "evidence.needed:SpikeAndSlab",
            "The features that are needed, at a false discovery rate.",
        ),
        Entry(
            "all-relevant",
            "evidence.related:AllRelevant",
            "Every feature that is related to the target, at such a rate.",
        ),
        Entry("genetic", "genetic:Genetic", "Breed a population of subsets."),
        Entry("fuse", "fuse.strategy:FUSE", "Tree search that finds features which matter only together."),
        Entry("nsga2", "nsga2:NSGA2", "Genetic search for the whole front of size against score."),
        Entry("exhaustive", "exhaustive:Exhaustive", "Score every subset, up to a million of them."),
        Entry("nested-subsets", "nested_subsets:NestedSubsets", "Score the prefixes of a ranking."),
        Entry("hill-climbing", "hill_climbing:HillClimbing", "Local search from several random subsets."),
        Entry("plus-l-minus-r", "plus_l_minus_r:PlusLMinusR", "Rounds of l additions and r removals."),
        Entry("look-ahead", "look_ahead:LookAhead", "Add small sets when no single feature helps."),
        Entry("foba", "foba:FoBa", "Forward search that drops features which have become cheap."),
        Entry(
            "forward-least-squares",
            "forward_least_squares:ForwardLeastSquares",
            "Order features by least squares; the model chooses how many.",
        ),
        Entry(
            "selective-naive-bayes",
            "selective_naive_bayes:SelectiveNaiveBayes",
            "Order features by their part in good naive Bayes models.",
        ),
        Entry("random", "random_search:RandomSearch", "Random subsets: the baseline to beat."),
        Entry("stability-selection", "evidence.strategy:StabilitySelection", "The same as spike-and-slab."),
        Entry("c-fuse", "fuse.strategy:CFUSE", "FUSE with every branch open, steered by local averages."),
        Entry("rand-rave", "fuse.strategy:RandRave", "FUSE's baseline: averages over random subsets."),
    ],
)

__all__ = list(STRATEGIES.targets())


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return STRATEGIES.load(STRATEGIES.targets()[name])


def __dir__() -> list[str]:
    return __all__
