"""The plan that stops at the evidence. docs/few-rows.md gives the reason for each rule."""

from typing import Any

from scipy import sparse

from featsift.strategies.evidence.table import can_hold
from featsift.workflow.auto.situation import Situation, Steps
from featsift.workflow.auto.tall_plan import plan_for_costly_model

_NARROW = 12  # up to here the model can afford to decide alone
_COLUMNS_A_ROW = 2  # with more, nearest neighbours no longer find what only several columns show together


def plan_for_evidence(situation: Situation) -> Steps | None:
    settings: dict[str, Any] = {"screened": True} if situation.may_widen else {}
    if situation.fdr is not None:
        return Steps([], ("stability-selection", {"fdr": situation.fdr, **settings}))
    if not _applies(situation):
        return None
    if situation.family != "linear":
        settings["interactions"] = True
    return Steps([], ("evidence", settings))


def _applies(situation: Situation) -> bool:
    data, space = situation.data, situation.space
    if data.task == "survival":
        return True
    if (
        space.n_units <= _NARROW
        or not space.max_size
        or space.target == 0
        or not can_hold(data.n_rows, space)
    ):
        return False
    if len(space.forced):  # rankers would not see them, but a search by the model itself does
        other = plan_for_costly_model(situation)
        return other is None or bool(other.stages)
    if situation.sized or situation.may_widen:
        return False
    linear, wide = situation.family == "linear", space.n_units > _COLUMNS_A_ROW * data.n_rows
    if situation.rows_are_plentiful:
        return linear and wide and not sparse.issparse(data.X)
    return linear or wide
