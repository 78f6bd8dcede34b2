"""The proposer for a model that goes by distances, such as k-NN or a kernel: a pool, a shortlist, an order.

No one ranker is right everywhere, so several fill the pool. A forward search on soft neighbours avoids near copies,
and elimination by kernel ridge regression then mends its early steps, which knew least.
"""

from dataclasses import replace

import numpy as np

from featsift.data.dataset import Dataset
from featsift.data.sampling import even_sample
from featsift.data.target import RegressionTarget
from featsift.errors import InputError
from featsift.rankers import RANKERS
from featsift.stats.least_squares import orthonormal, without
from featsift.strategies.evidence.table import design_of
from featsift.workflow.auto.proposers.linear import elastic_net
from featsift.workflow.auto.proposers.protocol import Proposal, Training, joined
from featsift.workflow.auto.proposers.trees import trees

MOST_ROWS = 5000  # these methods compare all pairs of rows
_SHORTLISTED, _POOLED = 32, 60


def neighbours(training: Training) -> Proposal:
    space, data = training.space, _to_explain(training)
    by_trees, by_trend = trees(training), elastic_net(training).order

    def ranked(method: str, units: np.ndarray, wanted: int | None = None) -> np.ndarray:
        own = space.units.take(units)
        table, context = data.columns(own.items), replace(training.context, wanted=wanted)
        table = table.single_targets()[0] if method == "relieff" else table
        scores = RANKERS.create(method).score(table, context).values
        return units[np.argsort(-np.maximum.reduceat(scores, own.starts[:-1]), kind="stable")]

    try:
        near = ranked("relieff", np.arange(space.n_units))
        pool = _in_turn(by_trend[:_POOLED], by_trees.order[:_POOLED], near[: _POOLED // 4])
        grown = pool if len(pool) <= _SHORTLISTED else ranked("soft-neighbours", np.sort(pool), _SHORTLISTED)
        shortlist = joined(
            grown[:_SHORTLISTED], by_trees.order[: max(by_trees.size, _SHORTLISTED // 3)], near[:4]
        )
        order = ranked("kernel-ridge-rfe", np.sort(shortlist))
    except InputError:  # past a ranker's limits on classes or levels
        return by_trees
    return Proposal(joined(order, pool, _in_turn(by_trend, by_trees.order)), by_trees.size)


def _to_explain(training: Training) -> Dataset:
    """Rankers know neither included columns nor several targets, so for those they get residuals as numbers."""
    data = training.data.without_weightless_rows()
    if data.n_rows > MOST_ROWS:
        data = data.rows(np.sort(even_sample(data, MOST_ROWS, training.context.seed)))
    outcomes, forced = data.target.contrasts().T, training.space.forced
    if (
        not len(forced)
        and data.target.quick_filter == "anova"
        and data.y.ndim == 1
        and len(singles := data.single_targets()) == 1
    ):
        return singles[0]
    basis = orthonormal(design_of(data.encoding(), forced, data.n_rows)[0])
    return replace(data, target=RegressionTarget(without(outcomes, basis).T.squeeze()))


def _in_turn(*orders: np.ndarray) -> np.ndarray:
    """The first of each, then the second of each, and so on."""
    places = np.concatenate([np.arange(len(one)) for one in orders])
    return joined(np.concatenate(orders)[np.argsort(places, kind="stable")])
