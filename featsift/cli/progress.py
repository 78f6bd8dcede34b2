"""The progress bar, on standard error. Where that is no terminal, a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from rich import progress as rich
from rich.console import Console

from featsift.events import Event, Phase, Progress
from featsift.report.words import duration, scoring_label, shown_score

_LINE_SECONDS = 10.0


class Display(event.Listener):
    """A callback. `n_searches` will follow the run's own."""

    def __init__(self, bar: rich.Progress, scoring: str, deadline: float | None, n_searches: int) -> None:
        self._bar, self._scoring, self._deadline = bar, scoring, deadline
        self._task = bar.add_task("", total=None, facts="")
        self._printed = time.monotonic()
        self._began, self._done = time.monotonic(), 0
        self._first: tuple[float, int] | None = None  # of the present count
        self._n_searches, self._later = n_searches, 0.0  # the searches to come, and their seconds
        self._told_of_compiling = False

    def on_start(self, compilation: event.Event) -> None:
        if not self._told_of_compiling:
            self._told_of_compiling = True
            self._bar.console.print("Compiling, once: later runs start at once.")

    def on_end(self, compilation: event.Event) -> None:
        pass

    def __call__(self, told: Event) -> None:
        if isinstance(told, Phase):
            self._show(told.name)
        elif isinstance(told, Progress):
            {"searches": self._searches, "subsets": self._subsets}.get(told.unit, self._search)(told)

    def _show(self, name: str, facts: str = "", done: int = 0, total: int | None = None) -> None:
        self._bar.tasks[0].total = total  # `update` cannot go back to an unknown total
        self._bar.update(self._task, description=name, completed=done, facts=facts)
        if facts and not self._bar.console.is_terminal and time.monotonic() - self._printed > _LINE_SECONDS:
            self._printed = time.monotonic()
            print(f"{name}: {facts}", file=sys.stderr)

    def _searches(self, progress: Progress) -> None:
        done, total = progress.done, progress.total or 0
        self._later *= (total - done) / max(self._n_searches, 1)
        self._n_searches = total - done
        self._show(
            progress.phase, ", ".join([f"{done} of {total} searches", *self._time_left(None)]), done, total
        )

    def _subsets(self, progress: Progress) -> None:
        done, total = progress.done, progress.total
        left = self._time_left(self._seconds_for(done, total)[1])
        self._show(progress.phase, ", ".join([f"{done:,} of {total:,}", *left]), done, total)

    def _search(self, progress: Progress) -> None:
        done, total = progress.done, progress.total
        if not done and (progress.phase == "Searching" or not progress.workers):
            self._show("Starting", "" if progress.workers else "waiting for a worker")
            return
        total = total if total and total >= done else None
        rate, left = self._seconds_for(done, total)
        self._later = self._n_searches * (time.monotonic() - self._began + (left or 0))
        facts = [f"{done:,}" + (f" of {total:,}" if total else "")]
        facts += [f"{rate:,.0f}/s" if rate >= 10 else f"{rate:.2g}/s"] if rate else []
        facts += self._time_left(left)
        if progress.best is not None:
            scoring = "reward" if progress.is_reward else self._scoring
            facts.append(f"best {scoring_label(scoring)} {shown_score(progress.best, scoring)}")
        self._show(progress.phase, ", ".join(facts), done, total)

    def _seconds_for(self, done: int, total: int | None) -> tuple[float, float | None]:
        """The rate since this count began, and how long the rest will take at it."""
        if self._first is None or done < self._done:
            self._first = time.monotonic(), done
        self._done, rate = done, (done - self._first[1]) / max(time.monotonic() - self._first[0], 1e-3)
        return rate, (total - done) / rate if total and rate else None

    def _time_left(self, in_phase: float | None) -> list[str]:
        """For the whole command. Each search to come is taken to last as long as the first."""
        left = [] if in_phase is None and not self._later else [(in_phase or 0) + self._later]
        left += [max(self._deadline - time.monotonic(), 0)] if self._deadline else []
        return [f"{duration(min(left))} left"] if left else []


@contextmanager
def showing_progress(
    scoring: str = "", deadline: float | None = None, n_searches: int = 0
) -> Iterator[Display]:
    console = Console(stderr=True, markup=False, highlight=False)
    columns = [
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(20),
        rich.TextColumn("{task.fields[facts]}", markup=False),
    ]
    with rich.Progress(
        *columns, console=console, transient=True, refresh_per_second=5, disable=not console.is_terminal
    ) as bar:
        display = Display(bar, scoring, deadline, n_searches)
        with event.install_listener("numba:compile", display):
            display(Phase("Starting"))
            yield display
