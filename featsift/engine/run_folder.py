"""The folder that holds a run. docs/run-folder.md describes its format."""

import errno
import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from featsift import __version__
from featsift.data.writing import atomic_path
from featsift.errors import InputError, RunError, listing

FORMAT = 1
RUN, STATUS, RESULT = "run.json", "status.json", "result.json"
_LOCK = "lock"


class RunFolder:
    def __init__(self, path: str | Path | None) -> None:
        """With no path, a temporary folder that lasts as long as this object."""
        self.durable = path is not None
        if path is None:
            path = tempfile.mkdtemp(prefix="featsift-run-")
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        self.path = Path(path).absolute()

    def child(self, name: str) -> "RunFolder":
        """A folder within this one, for one of several searches. This one's lock and description cover it."""
        child = RunFolder(self.path / name)
        child.path.mkdir(parents=True, exist_ok=True)
        child.durable = self.durable
        return child

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> dict[str, Any]:
        try:
            return json.loads((self.path / name).read_text(encoding="utf-8"))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} is not a run folder: it has no {name}. Check the path.") from None
        except ValueError as error:
            raise InputError(
                f"{self.path / name} is damaged ({error}). Restore it, or start a new run."
            ) from None

    def write(self, name: str, content: dict[str, Any]) -> None:
        with atomic_path(self.path / name) as path:
            path.write_text(json.dumps(content, indent=1), encoding="utf-8")

    def description(self) -> dict[str, Any]:
        run = self.read(RUN)
        if not isinstance(run, dict) or not isinstance(run.get("format"), int):
            raise InputError(f"{self.path} is not a run folder: its {RUN} is not featsift's. Check the path.")
        if run["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {run['format']}, from a newer featsift ({run.get('featsift')}); this one "
                f"reads up to format {FORMAT}. Upgrade featsift."
            )
        return run

    def status(self) -> dict[str, Any]:
        """A run that was killed could not say so: it is running only while its lock is held."""
        self.description()
        locked, status = self._is_locked(), self.last_status()
        state = "running" if locked else "finished" if status["state"] == "finished" else "stopped"
        return status | {"state": state}

    def last_status(self) -> dict[str, Any]:
        return (
            self.read(STATUS) if self.has(STATUS) else {"state": "stopped", "evaluations": 0, "selected": []}
        )

    def _is_locked(self) -> bool:
        try:
            with FileLock(self.path / _LOCK, blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    @contextmanager
    def writing(
        self, data: dict[str, str], settings: dict[str, Any], extra: dict[str, Any]
    ) -> Iterator[None]:
        """Begin a run here, or take up the one that is here if it has this data and these settings."""
        if not self.durable:
            with self._explaining_disk_faults():
                yield
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            others = [
                one.name for one in self.path.iterdir() if one.name != _LOCK and not one.name.startswith(".")
            ]
            if others and RUN not in others:
                raise InputError(
                    f"{self.path} holds other files and is not a run folder. Name a new or empty one."
                )
            lock = FileLock(self.path / _LOCK).acquire(timeout=1)  # `status` may hold it for an instant
        except Timeout:
            raise InputError(
                f"Another process is running in {self.path}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot make the run folder {self.path}: {error.strerror}. Name another."
            ) from None
        with lock, self._explaining_disk_faults():
            run = {"format": FORMAT, "featsift": __version__, "data": data, "settings": settings}
            run = json.loads(json.dumps(run))
            if self.has(RUN):
                earlier = self.description()
                self._check_same(earlier["data"], run["data"], "data", "Use the data that it was begun with")
                self._check_same(earlier["settings"], run["settings"], "settings", "Use its own settings")
                run = earlier
            self.write(RUN, {**run, **extra})
            yield

    def _check_same(self, earlier: dict[str, Any], now: dict[str, Any], what: str, remedy: str) -> None:
        # A setting that is newer than the folder is None or False unless it was asked for.
        changed = [key for key in now if (earlier[key] != now[key] if key in earlier else now[key])]
        if changed:
            raise InputError(
                f"The run in {self.path} cannot resume with changed {what}: {listing(changed)}. {remedy}, or "
                "start a run in another folder."
            )

    @contextmanager
    def _explaining_disk_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RunError(
                f"The disk that holds {self.path} is full. The work so far is kept: free some space and resume."
            ) from None
