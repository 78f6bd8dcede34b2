"""Several searches, assessed on the same outer folds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import fmean

import pyarrow as pa

from featsift.assessment.splits import OuterFolds
from featsift.errors import InputError, RunError
from featsift.events import Callback
from featsift.store.result import HeldOut
from featsift.workflow.assessing import Nested
from featsift.workflow.identity import describe
from featsift.workflow.run import Run


@dataclass
class Comparison:
    """`results` are in the order in which they ran; `refusals` say why the others did not."""

    results: dict[str, HeldOut] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)

    @property
    def reference(self) -> HeldOut:
        return next(iter(self.results.values()))

    @property
    def scoring(self) -> str:
        return self.reference.scoring

    def best_first(self) -> dict[str, HeldOut]:
        """Among equal scores, fewer features win."""
        return dict(
            sorted(self.results.items(), key=lambda one: (-round(one[1].score, 12), fmean(one[1].sizes)))
        )

    @property
    def table(self) -> pa.Table:
        """A line for each search, best first; last, those that did not run, with their `error`."""
        same = ("score", "spread", "fold_scores", "stability", "baseline_score")
        lines = [
            {"name": name}
            | {key: getattr(one, key) for key in same}
            | {"size": fmean(one.sizes), "seconds": one.search_seconds, "error": None}
            for name, one in self.best_first().items()
        ]
        return pa.Table.from_pylist(
            lines + [{"name": name, "error": why} for name, why in self.refusals.items()]
        )

    def assess(
        self, runs: Mapping[str, Callable[[], Run]], outer: OuterFolds, callbacks: Sequence[Callback] = ()
    ) -> None:
        """Assess each run into `results` or `refusals`. The first run gives the workers and the folds' seed."""
        host, references = None, dict[str, HeldOut]()
        with ExitStack() as stack:
            for name, make_run in runs.items():
                try:
                    run = make_run()
                    # The scores with all features and with none depend on the model, not on the search.
                    model = repr(
                        [describe(run.validation.estimator), run.allowed.tobytes(), run.config.include]
                    )
                    seed = (host or run).config.random_state
                    nested = Nested(run, outer, model not in references, seed)
                    host = host or stack.enter_context(run.open(callbacks=callbacks))
                    run.within(host).callbacks = host.callbacks
                    result = nested.execute(seconds_each=run.config.max_time, name=f"Assessing {name}")
                except (InputError, RunError) as error:
                    self.refusals[name] = str(error)
                    continue
                assert result is not None  # there is no deadline
                if self.results and result.scoring != self.scoring:
                    raise InputError(
                        f"{name} is scored by {result.scoring}, and the others by {self.scoring}. Give each "
                        "search the same scoring."
                    )
                shared = {"baseline_score", "forced_score", "featureless_score"}
                reference = references.setdefault(model, result)
                self.results[name] = result.model_copy(update=reference.model_dump(include=shared))
        if not self.results:
            by_reason = {reason: name for name, reason in self.refusals.items()}
            reasons = [f"{name}: {reason}" for reason, name in by_reason.items()]
            raise InputError(" ".join(by_reason if len(by_reason) == 1 else reasons))
