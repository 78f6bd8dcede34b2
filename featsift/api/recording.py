"""A selection in its run folder: the description first, the status meanwhile, the result at the end."""

import platform
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from featsift import __version__
from featsift.api.identity import fingerprint, settings_of
from featsift.api.result import Result
from featsift.api.running import Run, Session
from featsift.api.stored_plan import describe_plan, stored_plan
from featsift.engine.budget import Interruption
from featsift.engine.run_folder import RESULT, RUN, STATUS, RunFolder
from featsift.engine.search import Progress
from featsift.errors import InputError, RunError

_STATUS_SECONDS = 1.0
_MOST_WARNINGS = 5
_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "ray", "scikit-learn", "scipy")


class Record:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        earlier = folder.last_status()
        self._status = {
            "state": "running",
            "evaluations": earlier["evaluations"],
            "selected": earlier["selected"],
        }
        self._written = time.monotonic()

    def progress(self, progress: Progress, names: tuple[str, ...]) -> None:
        if (
            self.folder.durable
            and progress.evaluations
            and time.monotonic() - self._written > _STATUS_SECONDS
        ):
            self.update(
                evaluations=progress.evaluations, selected=[names[column] for column in progress.leaders()]
            )

    def update(self, **changes: Any) -> None:
        self._status |= changes
        self._written = time.monotonic()
        if self.folder.durable:
            self.folder.write(STATUS, self._status)

    def save(self, result: Result, last: bool = True) -> Result:
        """Returns it as it was stored."""
        if not self.folder.durable:
            return result
        versions = {"featsift": __version__, "python": platform.python_version()}
        result = result.model_copy(
            update={"versions": versions | {name: version(name) for name in _LIBRARIES}}
        )
        self.folder.write(RESULT, result.model_dump(mode="json"))
        state = "running" if not last else "stopped" if result.stop_reason == "interrupted" else "finished"
        summary = {
            "selected": result.selected,
            "score": result.chosen.score,
            "stop_reason": result.stop_reason,
        }
        self.update(state=state, evaluations=result.evaluations, **summary)
        return result


@contextmanager
def recording(
    run: Run, folder: RunFolder, extra: dict[str, Any] | None = None
) -> Iterator[tuple[Session, Record]]:
    """Lock the folder, start the workers, and listen for Ctrl-C. `extra` goes into the run's description."""
    data, settings, begun = {}, {}, folder.has(RUN)
    if begun and run.options.strategy == "auto":
        run.plan = stored_plan(folder.description(), run.plan)
    if folder.durable:
        data = fingerprint(run.table)
        settings = settings_of(run.options, run.judge.folds) | {"plan": describe_plan(run.plan)}
    interruption = Interruption()
    with ExitStack() as stack:
        stack.enter_context(
            folder.writing(data, settings, {"plan_options": run.plan.options, **(extra or {})})
        )
        stack.enter_context(each_warning_once())
        stack.enter_context(interruption.listening())
        try:
            backend = stack.enter_context(run.options.make_backend())
        except InputError:
            if not begun:  # so that the same command, with the address put right, may use this folder
                (folder.path / RUN).unlink(missing_ok=True)
            raise
        record = Record(folder)
        record.update()
        try:
            yield Session(backend, interruption), record
        except BaseException:
            with suppress(RunError):  # the disk may be full
                record.update(state="stopped")
            raise


@contextmanager
def each_warning_once() -> Iterator[None]:
    """A model that warns would otherwise do so at each of thousands of fits."""
    seen: dict[str, Any] = {}

    def note(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if len(seen) < _MOST_WARNINGS:
            seen.setdefault(
                "".join(letter for letter in str(message) if not letter.isdigit()), (message, category)
            )

    with warnings.catch_warnings():
        warnings.showwarning = note  # type: ignore[assignment]
        yield
    for message, category in seen.values():
        warnings.warn(message, category, stacklevel=3)


def load_result(folder: RunFolder) -> Result:
    folder.description()
    if not folder.has(RESULT):
        raise InputError(f"The run in {folder.path} has no result yet. Wait for it, or resume it.")
    return Result.model_validate(folder.read(RESULT))
