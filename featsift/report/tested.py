"""For the methods paragraph: how tests, rather than the model's score, chose the features."""

from featsift.report import words
from featsift.stats.clusters import LEAST_CORRELATION, MOST_MEMBERS
from featsift.store.result import FoldLayout, Result, Tests
from featsift.strategies.evidence.base import SHUFFLES


def sentences(result: Result) -> list[str]:
    """None unless tests chose."""
    given = f", adjusted for {words.adjusted_for(result)}" if words.adjusted_for(result) else ""
    if result.tests:
        return (_needed if result.tests.chains else _related)(result, result.tests, given)
    if result.q_values:  # without `tests`, they were stored by stability selection
        return [
            "Features were scored by their frequency on lasso paths over pairs of half-samples and by a marginal "
            "score test, and q-values were estimated from row-permuted copies of the table."
        ]
    if result.strategy == "evidence":
        return [
            f"Features were added stepwise by score tests{given}, and compared with the results for permuted rows."
        ]
    return []


def _needed(result: Result, tests: Tests, given: str) -> list[str]:
    outcome = "a linear model of the target"
    if tests.latent:
        outcome = "a linear model of the censored normal scores of the target"
        outcome = "a probit model (Albert and Chib, 1993)" if result.classes else outcome
    null = "series with random phases" if tests.series else "permutations of the rows"
    return [
        f"Features were selected by Bayesian variable selection in {outcome}{given}, with a spike-and-slab prior "
        "(George and McCulloch, 1993) under which each size is about half as likely as the one before.",
        "Up to ten principal components competed with the features, to stand for many weak effects.",
        *_groups(result, "by generalised least squares"),
        f"A Gibbs sampler gave {tests.draws:,} draws from {tests.chains} chains, after burn-in.",
        f"Features that the data could not tell apart were joined in clusters of at most {MOST_MEMBERS}, each "
        f"correlated at {LEAST_CORRELATION} or more with its likeliest member, which was selected (after Spector and "
        "Janson, 2025).",
        "A cluster is false if none of its members adds anything to the features outside it.",
        "Its error is the posterior chance of that or, if less, the Bonferroni p-value of one member given those "
        "components and its correlated features, with genomic control (Devlin and Roeder, 1999).",
        "A q-value is the mean error of a list (Newton et al., 2004), and at least twice the "
        f"p-value of {SHUFFLES} {null} for any association.",
    ]


def _related(result: Result, tests: Tests, given: str) -> list[str]:
    any_shape = tests.method == "any shape"
    shapes = (
        "It was also tested in 2, 4 and 8 bins, alone and within the bins of its partners in a screen for "
        "interactions, with Bonferroni's correction over those tests."
    )
    test = "a score test" if tests.series else "a moderated F test (Smyth, 2004) with a correction for skew"
    rule = "Benjamini and Yekutieli (2001)" if any_shape else "Benjamini and Hochberg (1995)"
    return [
        f"Each feature was tested by {test}{given}.",
        *_groups(result, "by testing within them and between them"),
        *[shapes] * any_shape,
        f"A feature is false if it is unrelated to the target{given.replace('adjusted for', 'given')}.",
        f"The q-values are by the rule of {rule}.",
    ]


def _groups(result: Result, how: str) -> list[str]:
    if result.tests and result.tests.series:
        return [
            "Features and target were prewhitened by an autoregression, and the tests allowed for the autocorrelation "
            "that was left (Bartlett, 1946)."
        ]
    if result.tests and result.tests.blocks:
        return [f"Groups were allowed for {how}."]
    return ["The rows of each group were averaged."] if (result.design or FoldLayout()).groups else []
