"""`--set model.KEY=VALUE`: finding the part of the model that takes a parameter."""

from inspect import signature
from typing import Any

from sklearn.pipeline import Pipeline

from featsift.errors import InputError, suggestion
from featsift.models.adapters.estimators import booster_of, final_step, inner_models, is_estimator

# What XGBoost takes as further keywords. It ignores an unknown one, so a typing error would pass.
_XGBOOST = """eta min_split_loss lambda alpha nthread seed seed_per_iteration updater refresh_leaf process_type
    max_cached_hist_node sample_type normalize_type rate_drop one_drop skip_drop feature_selector top_k num_class
    tweedie_variance_power huber_slope quantile_alpha aft_loss_distribution aft_loss_distribution_scale
    disable_default_eval_metric"""
_SYNONYMS: dict[str, list[tuple[str, ...]]] = {
    "xgboost": [
        ("learning_rate", "eta"),
        ("gamma", "min_split_loss"),
        ("reg_lambda", "lambda"),
        ("reg_alpha", "alpha"),
    ],
    "catboost": [
        ("iterations", "n_estimators", "num_boost_round", "num_trees"),
        ("learning_rate", "eta"),
        ("depth", "max_depth"),
        ("l2_leaf_reg", "reg_lambda"),
        ("border_count", "max_bin"),
        ("rsm", "colsample_bylevel"),
        ("random_seed", "random_state"),
        ("loss_function", "objective"),
        ("min_data_in_leaf", "min_child_samples"),
        ("max_leaves", "num_leaves"),
        ("early_stopping_rounds", "od_wait"),
    ],
}


def _spellings(model: Any) -> dict[str, tuple[str, ...]]:
    """Each parameter that it accepts, with all its names. A boosting library's `get_params` lists only some."""
    library, own = booster_of(model), list(model.get_params(deep=False))
    groups = _SYNONYMS.get(library or "", [])
    if library == "lightgbm":
        from lightgbm.basic import _ConfigAliases

        groups = list(map(tuple, _ConfigAliases._get_all_param_aliases().values()))
    elif library == "xgboost":
        own += _XGBOOST.split()
    elif library == "catboost":
        own += list(signature(type(model)).parameters)
    return {key: (key,) for key in own} | {key: group for group in groups for key in group}


def _candidates(model: Any, skips_wrappers: bool) -> list[Any]:
    """The parts of the model that may take a parameter, from the outside in."""
    last = final_step(model)
    inner = list(inner_models(last).values())
    deeper = _candidates(inner[0], skips_wrappers) if len(inner) == 1 else []
    if skips_wrappers:
        return deeper or [last]
    return [*([model] if isinstance(model, Pipeline) else []), last, *deeper]


def set_parameter(model: Any, key: str, value: Any, skips_wrappers: bool = False) -> Any:
    """Set it in place, and give the part that took it. `step__name` names a part, as in `set_params`."""
    path, _, name = key.rpartition("__")
    owners = _candidates(model, skips_wrappers)
    innermost = owners[-1]
    if path:
        parts = (owner.get_params().get(path) for owner in (model, *owners))
        owners = [part for part in parts if is_estimator(part)]
    for owner in owners:
        settings = owner.get_params()
        if spellings := _spellings(owner).get(name, (name,) if name in settings else ()):
            # Under the name that is in use, since two names for one parameter conflict.
            in_use = next((one for one in (name, *spellings) if settings.get(one) is not None), name)
            return owner.set_params(**{in_use: value})
    known = _spellings(owners[-1] if owners else innermost)
    raise InputError(f"The model has no parameter {key!r}. {suggestion(name, known, 20)}")
