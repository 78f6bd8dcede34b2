"""What a model is fitted to, as its library's settings state it. docs/objectives.md has the same table."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from featsift.data.target.objective import (
    ABSOLUTE,
    GAMMA,
    HUBER,
    NDCG,
    PINBALL,
    POISSON,
    TWEEDIE,
    Objective,
    metric_of,
    scoring_of,
)
from featsift.models.adapters.estimators import booster_of, final_step, is_a

OFFSET_KEYWORDS = {"lightgbm": "init_score", "xgboost": "base_margin", "catboost": "baseline"}
QUERY_KEYWORDS = ("group", "qid", "group_id")  # the first has the queries' sizes

Settings = Mapping[str, Any]
Rule = Objective | Callable[[Settings], Objective]
_SQUARED, _ABSOLUTE, _RANKS = Objective(), Objective(ABSOLUTE), Objective(NDCG)
_POISSON, _GAMMA, _PROBABILITY = Objective(POISSON, "log"), Objective(GAMMA, "log"), Objective(None, "logit")


def _by(kind: str, key: str, default: float) -> Rule:
    """A loss whose parameter is the setting `key`."""

    def objective(settings: Settings) -> Objective:
        values = np.ravel(default if settings.get(key) is None else settings[key]).astype(float)
        scoring = scoring_of(kind, values[0])
        return Objective(
            scoring if len(values) == 1 and metric_of(scoring) else None,
            "log" if kind == TWEEDIE else "identity",
        )

    return objective


def _tweedie_regressor(settings: Settings) -> Objective:
    is_log = settings["link"] == "log" or (settings["link"] == "auto" and settings["power"] > 0)
    return Objective(
        scoring_of(TWEEDIE, settings["power"]) if settings["power"] >= 1 else None,
        "log" if is_log else "identity",
    )


# By library or class: the settings that may name the objective, and each objective's spellings.
_TABLE: dict[str, tuple[str, dict[str, Rule]]] = {
    "lightgbm": (
        "objective_type app application loss objective",
        {
            "regression regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse": _SQUARED,
            "regression_l1 l1 mean_absolute_error mae": _ABSOLUTE,
            "huber": _by(HUBER, "alpha", 0.9),
            "quantile": _by(PINBALL, "alpha", 0.9),
            "poisson": _POISSON,
            "gamma": _GAMMA,
            "tweedie": _by(TWEEDIE, "tweedie_variance_power", 1.5),
            "cross_entropy xentropy cross_entropy_lambda xentlambda": _PROBABILITY,
            "lambdarank rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart": _RANKS,
        },
    ),
    "xgboost": (
        "objective",
        {
            "reg:squarederror": _SQUARED,
            "reg:absoluteerror": _ABSOLUTE,
            "reg:pseudohubererror": _by(HUBER, "huber_slope", 1.0),
            "reg:quantileerror": _by(PINBALL, "quantile_alpha", 0.5),
            "count:poisson": _POISSON,
            "reg:gamma": _GAMMA,
            "reg:tweedie": _by(TWEEDIE, "tweedie_variance_power", 1.5),
            "reg:logistic": _PROBABILITY,
            "rank:ndcg rank:map rank:pairwise": _RANKS,
        },
    ),
    "catboost": (
        "objective loss_function",
        {
            "rmse": _SQUARED,
            "mae": _ABSOLUTE,
            "huber": _by(HUBER, "delta", 1.0),
            "quantile": _by(PINBALL, "alpha", 0.5),
            "poisson": _POISSON,
            "tweedie": _by(TWEEDIE, "variance_power", 1.5),
            "yetirank yetirankpairwise pairlogit pairlogitpairwise queryrmse querysoftmax lambdamart": _RANKS,
        },
    ),
    "HistGradientBoostingRegressor": (
        "loss",
        {
            "squared_error": _SQUARED,
            "absolute_error": _ABSOLUTE,
            "quantile": _by(PINBALL, "quantile", 0.5),
            "poisson": _POISSON,
            "gamma": _GAMMA,
        },
    ),
    # This one and HuberRegressor learn Huber's threshold from each fit's errors, so it cannot compare subsets.
    "GradientBoostingRegressor": (
        "loss",
        {"absolute_error huber": _ABSOLUTE, "quantile": _by(PINBALL, "alpha", 0.9)},
    ),
    "HuberRegressor": ("", {"": _ABSOLUTE}),
    "SGDRegressor": ("loss", {"huber": _by(HUBER, "epsilon", 0.1)}),
    "ForestRegressor DecisionTreeRegressor": (
        "criterion",
        {"absolute_error": _ABSOLUTE, "poisson": _POISSON},
    ),
    "QuantileRegressor": ("", {"": _by(PINBALL, "quantile", 0.5)}),
    "PoissonRegressor": ("", {"": _POISSON}),
    "GammaRegressor": ("", {"": _GAMMA}),
    "TweedieRegressor": ("", {"": _tweedie_regressor}),
}


def core_of(estimator: Any) -> Any:
    """The model whose predictions a Pipeline or a search hands on as they are."""
    model = final_step(estimator)
    return core_of(model.estimator) if is_a(model, "BaseSearchCV") else model


def is_ranker(model: Any) -> bool:
    return is_a(model, "LGBMRanker", "XGBRanker", "CatBoostRanker")


def offset_keyword(estimator: Any) -> str | None:
    return OFFSET_KEYWORDS.get(booster_of(core_of(estimator)) or "")


def objective_of(estimator: Any, changes: Settings | None = None) -> Objective | None:
    """None if it states none that we know. With `changes`, as if those were its only settings."""
    model = core_of(estimator)
    owner = booster_of(model) or next((one for one in _TABLE if is_a(model, *one.split())), None)
    if owner is None:
        return None
    (keys, rules), settings = _TABLE[owner], model.get_params(deep=False) if changes is None else changes
    stated = next((settings[key] for key in keys.split() if settings.get(key) is not None), "")
    name = stated.lower() if isinstance(stated, str) else None
    if name and owner == "catboost":  # as in Quantile:alpha=0.9
        name, _, more = name.partition(":")
        settings = dict(one.partition("=")[::2] for one in more.split(";"))
    rule = next((rule for names, rule in rules.items() if name in names.split(" ")), None)
    return rule(settings) if callable(rule) else rule
