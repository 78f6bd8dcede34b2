"""Keeping a run to the plan that it began with, which another budget or release might not choose again."""

from dataclasses import replace
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.api.identity import describe
from featsift.api.planner import Plan
from featsift.api.ranker import Ranker
from featsift.api.reducer import Reducer
from featsift.strategies import STRATEGIES


def describe_plan(plan: Plan) -> dict[str, Any]:
    return {"stages": describe(plan.stages), "strategy": describe(plan.strategy)}


def stored_plan(description: dict[str, Any], fresh: Plan) -> Plan:
    """The plan in a run's description; or `fresh`, if that has parts which the planner does not make."""
    stored = description["settings"]["plan"]
    try:
        changed = {
            part: _rebuild(stored[part]) for part, now in describe_plan(fresh).items() if now != stored[part]
        }
    except KeyError:
        return fresh
    return replace(fresh, **changed, options=description["plan_options"]) if changed else fresh


def _rebuild(described: Any) -> Any:
    if isinstance(described, list):
        return [_rebuild(one) for one in described]
    if not isinstance(described, dict):
        return described
    settings = {key: _rebuild(value) for key, value in described.items() if key != "class"}
    name = described["class"]
    if name in STRATEGIES.targets():
        return STRATEGIES.create(STRATEGIES.targets()[name], **settings)
    if name == "Pipeline":
        return Pipeline([tuple(step) for step in settings["steps"]])
    if name == "FeatureUnion":
        return FeatureUnion([tuple(branch) for branch in settings["transformer_list"]])
    return {"Ranker": Ranker, "Reducer": Reducer}[name](**settings)
