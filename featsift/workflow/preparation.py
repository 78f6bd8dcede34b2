"""All that is settled, and checked, before any worker starts: the space, the model, the folds and the plan."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from featsift.data.copies import first_rows, with_copies
from featsift.data.counts import at_equal_depth, with_totals
from featsift.data.dataset import Dataset
from featsift.data.folds import folds_among, in_order_of, is_count, make_folds, parts_copies
from featsift.data.sampling import topped_up, weighted_rows
from featsift.data.target import TASKS, Fold, NoTarget
from featsift.engine.stages.cross_fitting import cross_fits
from featsift.engine.stages.fitting import stage_name
from featsift.engine.stages.runner import leaves, looks_at_target, merges_rows
from featsift.errors import InputError, listing
from featsift.models.adapters.estimators import final_step, takes_weighted_sample
from featsift.models.cross_validation import CrossValidation
from featsift.scorers.boosting.scorer import can_stand_in
from featsift.scorers.choice import model_traits
from featsift.store.digests import fingerprint
from featsift.store.result import Result
from featsift.strategies.evidence.table import totals_go_with_target
from featsift.strategies.protocol import Problem, Strategy
from featsift.strategies.space import (
    SearchSpace,
    column_costs,
    column_positions,
    group_positions,
    make_space,
    with_costs,
)
from featsift.workflow.auto.model_choice import ModelChoice, choose_model, why_this_model
from featsift.workflow.auto.planner import make_plan, runs_default
from featsift.workflow.auto.rules import suited
from featsift.workflow.config import SearchConfig
from featsift.workflow.identity import Defaults, describe, present_defaults, settings_of, with_defaults
from featsift.workflow.preflight import check_staged_columns
from featsift.workflow.selection import Training
from featsift.workflow.validation import check_missing_values, make_validation

_SECONDS_A_PAIR = 1e-9  # of a training and a test row, in k-NN on a few columns
_LONG_SECONDS = 3600


def _asks_only_for_scores(strategy: Strategy) -> bool:
    """Rather than looking at the target itself."""
    if hasattr(strategy, "reward"):
        return strategy.reward == "model"
    return strategy.tasks is None and (
        not hasattr(strategy, "ranker") or getattr(strategy, "ranking", None) is not None
    )


class Sample(NamedTuple):
    data: Dataset
    validation: CrossValidation
    rows: np.ndarray  # in the table
    topped_up: bool = False  # whether a random draw had too few of some class


def sampled(data: Dataset, validation: CrossValidation, max_rows: int) -> Sample:
    """The sample keeps the table's folds, so that groups, time and a user's splits hold."""
    takes_weights = takes_weighted_sample(validation.estimator)
    # Without weights, nothing could restore the share of a rare class that the sample had favoured.
    drawn = (
        data
        if takes_weights or data.target.queries is not None
        else replace(data, target=NoTarget(np.zeros(data.n_rows)))
    )
    first, weights = weighted_rows(drawn, np.arange(data.n_rows), max_rows, validation.seed)
    rows = first if takes_weights else topped_up(data, first, validation.folds, validation.seed)
    folds = folds_among(validation.folds, rows)
    sample = replace(data.rows(rows), weights=weights) if takes_weights else data.rows(rows)
    if data.strata.any():
        folds = [fold for fold in folds if all(sample.target.rows(side).varies for side in fold)]
    if not folds:
        raise InputError(f"max_rows is {max_rows}, too few for any fold to be fitted and tested. Raise it.")
    return Sample(sample, replace(validation, folds=folds), rows, not np.array_equal(rows, first))


class Preparation:
    """`earlier` is the description of the run that is resumed; an outer fold has a `parent` instead.

    `shuffles`: folds that are given as a number shuffle the rows.
    """

    def __init__(
        self,
        config: SearchConfig,
        data: Dataset,
        set_aside: set[str],
        shuffles: bool,
        earlier: dict[str, Any] | None,
        parent: "Preparation | None",
    ) -> None:
        self.config, self.table, self._earlier = config, data, earlier
        self.shuffles: bool = parent.shuffles if parent else shuffles
        self._defaults: Defaults = parent._defaults if parent else (earlier or {}).get("defaults", {})
        self._default_model: str = (
            parent._default_model if parent else (earlier or {}).get("default_model", "auto")
        )
        names = data.names
        excluded = {
            names[column] for column in column_positions(config.exclude, names, "exclude")
        } | set_aside
        excluded |= self._empty_columns() - {
            names[j] for j in column_positions(config.include, names, "include")
        }
        self.groups = [[names[j] for j in group] for group in group_positions(config.feature_groups, names)]
        self._costs = None
        if config.max_cost is not None and config.costs is None:
            raise InputError("max_cost needs to know what the features cost. Give costs (--costs FILE) too.")
        if config.costs is not None:
            self._costs = column_costs(config.costs, config.feature_groups, names, excluded)
        # Stages may make more columns than there are, so sizes are checked against what they leave.
        self.space = self._space(names, config.include, sorted(excluded), sized=config.stages is None)
        outside = [names[j] for j in np.delete(np.arange(len(names)), self.allowed)]
        self.too_dear = [name for name in outside if name not in excluded and config.max_cost is not None]
        self.excluded = [name for name in outside if name in excluded or config.max_cost is None]
        self.forced = {names[column] for column in self.space.forced.items}
        if not (parent or merges_rows(config.stages)):  # an outer fold has the table's
            self.table = data = with_totals(with_copies(data, self.allowed), self.space.units.items)
        folds = self._folds(data)
        if not is_count(config.cv):
            self.table = data = in_order_of(folds, data)
        self.brings_model = False  # whether the search will choose it. Until then it is the linear one.
        self.estimator, self.model_reason = self._model(folds)
        self.validation = self._validation(data, folds)
        self._make_plan()
        self.sample, self.sample_validation, self._sample_rows, self._topped_up = self._sample()
        if config.stages is None:
            check_missing_values(self.estimator, data, self.allowed)
        if self.plan.stages is None:
            self._check_strategy(self.space, self.sample)

    @property
    def allowed(self) -> np.ndarray:
        return self.space.columns(np.arange(self.space.n_units))

    @property
    def inputs(self) -> np.ndarray:
        """The columns that go on from the table. Without stages, the search space hides the others."""
        return np.arange(self.table.n_features) if self.plan.stages is None else self.allowed

    @property
    def training(self) -> Training:
        return Training(self.sample.columns(np.arange(0)), self._sample_rows)

    def _space(self, names: tuple[str, ...], include: Any, exclude: Any, sized: bool) -> SearchSpace:
        config, present = self.config, set(names)
        space = make_space(
            names,
            include=include,
            exclude=exclude,
            feature_groups=[[name for name in group if name in present] for group in self.groups],
            n_features=config.n_features if sized else None,
            max_features=config.max_features if sized else None,
        )
        return space if self._costs is None else with_costs(space, self._costs, config.max_cost)

    def _empty_columns(self) -> set[str]:
        """scikit-learn's boosting takes missing values, but raises on a column that has nothing else."""
        X, model = self.table.X, final_step(self.config.estimator)
        if sparse.issparse(X) or not type(model).__name__.startswith("HistGradientBoosting"):
            return set()
        empty = [self.table.names[j] for j in np.flatnonzero(np.asarray(pd.isna(X)).all(axis=0))]
        if empty:
            warnings.warn(f"Left out {listing(empty)}, in which every value is missing.", stacklevel=2)
        return set(empty)

    @property
    def _folds_keep_copies(self) -> bool:
        """A named strategy's scores are those of scikit-learn's `cross_val_score`, whatever the rows."""
        return self.config.strategy == "auto" and is_count(self.config.cv)

    @property
    def _n_copies(self) -> int:
        copies = self.table.copies
        return 0 if copies is None else len(copies) - len(first_rows(copies))

    @property
    def copy_notes(self) -> list[str]:
        if self.table.copies is None:
            return []
        found = f"{self._n_copies:,} of the {self.table.n_rows:,} rows are copies of others"
        if not parts_copies(self.validation.folds, self.table.copies):
            return [f"{found}. Each stays in one fold with its original."]
        return [
            f"{found}, and the search's folds part them, so its score is too good. Drop them, or use the "
            "strategy auto with a number as cv."
        ]

    @cached_property
    def totals_mislead(self) -> bool:
        return totals_go_with_target(self.table, self.config.random_state)

    @property
    def count_notes(self) -> list[str]:
        if not self.totals_mislead:
            return []
        note = (
            "The columns are counts, and the rows' totals go with the target, as when one class was sequenced more "
            "deeply. Tests against chance adjust for the totals, but a model's score may come from them alone."
        )
        return [note + " To normalise the rows, add the stage log-cpm or clr." * (self.plan.stages is None)]

    def _folds(self, data: Dataset) -> list[Fold]:
        config, data = self.config, data if self._folds_keep_copies else replace(data, copies=None)
        return make_folds(config.cv, data, config.random_state, self.shuffles)

    def _model(self, folds: list[Fold]) -> tuple[Any, str | None]:
        config = self.config
        estimator = self._default_model if config.estimator is None else config.estimator
        if not (isinstance(estimator, str) and estimator == "auto"):
            return estimator, None
        if self._earlier and self._earlier.get("model"):
            return ModelChoice(*self._earlier["model"])
        if runs_default(config, self.table):
            self.brings_model = True
            return self.table.target.linear_model, why_this_model(self.table, self.space.n_units)
        if self.table.copies is not None and is_count(config.cv) and not self._folds_keep_copies:
            folds = make_folds(config.cv, self.table, config.random_state, self.shuffles)
        return choose_model(self.table, folds, self.allowed, config.random_state)

    def _validation(self, data: Dataset, folds: list[Fold]) -> CrossValidation:
        config = self.config
        return make_validation(
            self.estimator, config.scoring, data, folds, config.random_state, config.accelerate
        )

    def with_brought_model(self, validation: CrossValidation, name: str, n_columns: int) -> CrossValidation:
        """With the model that the search chose, as it suits so many columns."""
        data, seed = self.sample, validation.seed
        model = make_validation(
            name, validation.scoring, data, self.sample_validation.folds, seed, True
        ).estimator
        return replace(validation, estimator=suited(model, name, data, n_columns))

    def validation_for(self, result: Result) -> CrossValidation:
        """The table's folds, with the model for this answer."""
        if not self.brings_model:
            return self.validation
        return self.with_brought_model(self.validation, result.model, len(result.chosen.features))

    def _adopt_model(self, name: str, n_columns: int) -> None:
        self.estimator = name
        self.validation = self.with_brought_model(self.validation, name, n_columns)
        self.sample_validation = replace(self.sample_validation, estimator=self.validation.estimator)

    def _make_plan(self) -> None:
        for stage in leaves(self.config.stages):
            if not (hasattr(stage, "fit") and hasattr(stage, "transform")):
                raise InputError(
                    f"The stage {stage!r} is no transformer. Give one, such as Ranker('anova', k=100), a "
                    "Pipeline or a FeatureUnion."
                )
            if self.config.is_tested and looks_at_target(stage):
                raise InputError(
                    f"The stage {stage_name(stage)} looks at the target, so chance would pass fdr too often. Leave it "
                    "out: fdr takes wide tables as they are."
                )
        plan = make_plan(self.config, self.table, self.validation, not self.model_reason)
        if self.model_reason and plan.options and "--model" not in plan.options:
            plan = replace(plan, options=["--model", self.estimator, *plan.options])
        self._described_plan = {
            "stages": describe(plan.stages),
            "strategy": describe(plan.strategy, self._defaults),
        }
        strategy, stages = with_defaults(plan.strategy, plan.stages, self._defaults)
        self.plan = replace(plan, strategy=strategy, stages=stages)

    def _sample(self) -> Sample:
        """What the stages and the search see."""
        most, merges = (
            self.config.max_rows or self.plan.max_rows,
            merges_rows(self.plan.stages),
        )
        if merges and self.config.max_rows:
            raise InputError(
                "max_rows would break up the bags that a stage merges. Leave one of the two out."
            )
        data = self.table
        if self.config.is_tested and self.plan.stages is not None and self.totals_mislead:
            data = at_equal_depth(
                data, self.space.units.items, self.config.random_state
            )  # while they are counts
        if merges or not most or most >= data.n_rows:
            return Sample(data, self.validation, np.arange(data.n_rows))
        return sampled(data, self.validation, most)

    def _check_strategy(self, space: SearchSpace, data: Dataset) -> None:
        config, strategy = self.config, self.plan.strategy
        if not _asks_only_for_scores(strategy):
            data.target.require(strategy.tasks or TASKS, self.plan.strategy_name, "forward")
        if not space.max_size or space.target == 0:
            return
        timed = config.max_time is not None
        problem = Problem(
            space,
            config.random_state,
            data.n_rows,
            config.max_evals,
            timed=timed,
            quick_model=model_traits(self.validation.estimator, data).quick,
        )
        strategy.check(problem, data)
        if hasattr(final_step(self.validation.estimator), "n_neighbors") and not timed:
            subsets = config.max_evals or strategy.expected_evals(problem) or space.n_units
            seconds = subsets * data.n_rows**2 * _SECONDS_A_PAIR
            if seconds > _LONG_SECONDS and getattr(strategy, "reward", "model") == "model":
                warnings.warn(
                    f"k-NN on {data.n_rows:,} rows may take {seconds / 3600:,.0f} h of one core for this search. "
                    "Give another model (--model auto), max_rows or max_time.",
                    stacklevel=2,
                )

    def after_stages(self, data: Dataset) -> tuple[SearchSpace, CrossValidation]:
        """For `data`, which the stages have made of the sample."""
        check_staged_columns(self.validation, data)
        if self._costs and (made := sorted(set(data.names) - set(self.table.names))):
            raise InputError(
                f"The stages make new features ({listing(made, 3)}), which have no costs. Drop one."
            )
        try:
            space = self._space(data.names, sorted(self.forced), None, sized=True)
        except InputError as error:
            raise InputError(f"After the stages: {error}") from None
        self._check_strategy(space, data)
        if data.n_rows == self.sample.n_rows:
            return space, self.sample_validation
        folds = self._folds(replace(data, X=np.empty((data.n_rows, 0))))
        same = {key: getattr(self.validation, key) for key in ("names", "outputs")}
        model = {"estimator": self.validation.estimator} if self.brings_model else {}
        return space, replace(self._validation(data, folds), **same, **model)

    @property
    def _cleans(self) -> bool:
        """Whether a missing indicator, a tick box or an outlier has a part in the search."""
        is_ours = isinstance(self.estimator, str) or not _asks_only_for_scores(self.plan.strategy)
        is_seen = is_ours or self.plan.stages is not None
        cleaning = self.table.cleaning.take(self.allowed) if is_seen else None
        return bool(cleaning and (cleaning.indicated.any() or cleaning.rewritten.any()))

    @property
    def is_steered(self) -> bool:
        """Whether the strategy runs on the boosting surrogate. A given ranking leaves it nothing to propose."""
        strategy = self.plan.strategy
        is_wrapper = _asks_only_for_scores(strategy) and not hasattr(strategy, "ranker")
        return self.config.racing and is_wrapper and can_stand_in(self.sample_validation, self.sample)

    def description(self) -> dict[str, Any]:
        """What a later release needs to know this run again, to resume it as it began, or to load it."""
        defaults = describe(present_defaults(self.plan.strategy, self.plan.stages))
        method = {"plan": self._described_plan, "revision": self.plan.strategy.revision}
        method |= {"topped_up": self._topped_up, "copies": self._n_copies, "surrogate": self.is_steered}
        method |= {"cross_fitted": any(map(cross_fits, leaves(self.plan.stages))), "cleaned": self._cleans}
        target = self.table.target
        method["objective"] = target.stated_scoring or (None if target.offset is None else "offset")
        return {
            "data": fingerprint(self.table),
            "settings": settings_of(self.config, self.validation.folds, self._defaults),
            "method": method | {"pooled": self.validation.pooled, "rows": self.sample.n_rows},
            "model": None if self.brings_model else self.model_reason and [self.estimator, self.model_reason],
            "defaults": {key: one | self._defaults.get(key, {}) for key, one in defaults.items()},
            "names": self.table.names,
            "not_staged": np.setdiff1d(np.arange(self.table.n_features), self.inputs).tolist(),
        }
