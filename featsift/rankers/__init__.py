"""Filters and embedded methods: one score a feature."""

from typing import TYPE_CHECKING

from featsift.rankers.embedded import EMBEDDED
from featsift.registry import Entry, Registry

if TYPE_CHECKING:
    from featsift.rankers.protocol import RankMethod

_EVERYDAY = [
    Entry("anova", "univariate:Anova", "F statistic of each feature alone; the fastest first cut"),
    Entry("mrmr", "mrmr:MRMR", "Relevant features that do not repeat each other"),
    Entry("relieff", "relieff:ReliefF", "Contrast with nearest neighbours; sees interactions"),
    Entry("information-gain", "univariate:InformationGain", "Bits that a binned feature gives"),
    Entry("correlation", "univariate:Correlation", "Absolute Pearson correlation with the target"),
    Entry("variance", "univariate:Variance", "Spread of each feature; ignores the target"),
    Entry("cfs", "cfs:CFS", "Correlation-based subset search; chooses its own size"),
    Entry("gram-schmidt", "gram_schmidt:GramSchmidt", "Orthogonal forward regression, stopped by probes"),
]
_TEXT = [
    Entry("text-chi2", "text:TextChi2", "Chi-squared of a term's presence against the class"),
    Entry("text-mutual-information", "text:TextMutualInformation", "Information in a term with a class"),
    Entry("text-relevance", "text:TextRelevance", "Log ratio of a term's rate inside and outside a class"),
    Entry("text-conditional", "text:TextConditional", "Probability of the class, given the term"),
]
_SURVIVAL = [
    Entry("cox-score", "survival:CoxScore", "Score test of each feature in a Cox model; survival only"),
    Entry("cox-lasso", "survival:CoxLasso", "Order of entry into an L1-penalised Cox model; survival only"),
]

RANKERS: "Registry[RankMethod]" = Registry("ranker", __name__, [*_EVERYDAY, *EMBEDDED, *_TEXT, *_SURVIVAL])
