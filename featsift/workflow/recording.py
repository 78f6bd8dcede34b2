"""What a run writes of itself: its status meanwhile, and its result at the end."""

import platform
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from featsift.engine.outcome import Status
from featsift.store.objects import library_versions
from featsift.store.result import Result
from featsift.store.run_folder import RESULT, STATUS, RunFolder
from featsift.version import __version__

_STATUS_SECONDS = 1.0
_MOST_WARNINGS = 5  # of other libraries; none of ours is left out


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

    def progress(self, status: Status, names: tuple[str, ...]) -> None:
        if self.folder.durable and status.evaluations and time.monotonic() - self._written > _STATUS_SECONDS:
            self.update(
                evaluations=status.evaluations,
                selected=[names[column] for column in status.best_so_far()],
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
        result = result.model_copy(update={"versions": versions | library_versions()})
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
def each_warning_once() -> Iterator[None]:
    """A model that warns would otherwise do so at each of thousands of fits."""
    seen: dict[str, Any] = {}

    def note(message: Warning | str, category: type[Warning], file: str, *where: Any) -> None:
        is_ours = category is UserWarning and Path(file).is_relative_to(Path(__file__).parents[1])
        if is_ours or len(seen) < _MOST_WARNINGS:
            seen.setdefault(
                "".join(letter for letter in str(message) if not letter.isdigit()), (message, category)
            )

    with warnings.catch_warnings():
        warnings.showwarning = note  # type: ignore[assignment]
        yield
    for message, category in seen.values():
        warnings.warn(message, category, stacklevel=3)
