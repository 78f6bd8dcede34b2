"""Projections, manifolds, constructed features and normalisations."""

from typing import TYPE_CHECKING

from featsift.registry import Entry, Registry

if TYPE_CHECKING:
    from featsift.reducers.protocol import ReduceMethod

_METHODS = [
    Entry("pca", "projections:Pca", "The directions of greatest variance."),
    Entry("lsa", "projections:Lsa", "Truncated SVD without centring, for sparse counts."),
    Entry("random-projection", "projections:RandomProjection", "Random directions that keep distances."),
    Entry("isomap", "manifolds:Isomap", "Keeps distances along a graph of nearest neighbours."),
    Entry("lle", "manifolds:Lle", "Keeps how each row is made up of its neighbours."),
    Entry("mds", "manifolds:Mds", "Keeps all distances between rows, in a metric of your choice."),
    Entry("log-cpm", "normalisations:LogCpm", "Log counts per million of each row's total, for sequencing."),
    Entry("clr", "normalisations:Clr", "Centred log ratios within each row, for compositions."),
    Entry("snv", "normalisations:Snv", "Standardises each row, for spectra."),
    Entry(
        "genetic-programming",
        "genetic_programming:GeneticProgramming",
        "Breeds readable formulas that explain the target.",
    ),
    Entry(
        "fuse-construction",
        "fuse_construction:FuseConstruction",
        "Finds readable formulas by FUSE's tree search.",
    ),
    Entry(
        "propositionalisation",
        "propositionalisation:Propositionalisation",
        "Summarises bags of rows, or a second table, by a key.",
    ),
]
REDUCERS: "Registry[ReduceMethod]" = Registry("reducer", __name__, _METHODS)
