"""The folder that holds a run. docs/run-folder.md describes its format."""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from featsift.data.schema import Schema
from featsift.errors import InputError, RunError, listing
from featsift.io.writing import atomic_path, disk_fault
from featsift.store import migrate
from featsift.store.folder import Damaged, Folder
from featsift.store.result import Result
from featsift.version import __version__

FORMAT = 3
RUN, STATUS, RESULT = "run.json", "status.json", "result.json"
_LOCK = "lock"
_WORK = (
    *(
        RESULT,
        STATUS,
        "report.html",
        "journal*.bin",
        "explanation.bin",
        "baseline.bin",
        "guess.bin",
        "archive.arrows",
    ),
    *(
        "stage-*",
        "outer",
        "model.skops",
        "model.json",
        "held-out.*",
        "predictions.parquet",
        "predictions.csv",
    ),
)
_CHANGES = {"data": "The reading of its table", "settings": "The rule for its folds", "method": "Its method"}


class RunFolder(Folder):
    def _remedy(self, name: str) -> str:
        return "Restore it, or start a new run." if name == RUN else super()._remedy(name)

    def description(self) -> dict[str, Any]:
        run = self.read(RUN)
        if not isinstance(run.get("format"), int):
            raise InputError(f"{self.path} is not a run folder: its {RUN} is not featsift's. Check the path.")
        if run["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {run['format']}, from a newer featsift ({run.get('featsift')}); this one "
                f"reads up to format {FORMAT}. Upgrade featsift."
            )
        if not all(isinstance(run.get(key), dict) for key in ("data", "settings")):
            raise Damaged(f"{self.path / RUN} is damaged. {self._remedy(RUN)}")
        try:
            return migrate.description(run)
        except (KeyError, TypeError, AttributeError):
            raise Damaged(f"{self.path / RUN} is damaged. {self._remedy(RUN)}") from None

    def columns(self) -> tuple[list[str], list[int]]:
        """The names of the table's columns, and the places of those that did not go into the stages."""
        run = self.description()
        if "names" not in run:
            return migrate.column_names(self, run, self.result()), []
        return run["names"], run["not_staged"]

    def schema(self) -> Schema:
        try:
            return Schema.model_validate(self.description()["schema"])
        except ValidationError:
            raise Damaged(f"{self.path / RUN} is damaged. {self._remedy(RUN)}") from None

    def owns(self, path: str) -> bool:
        """Whether the run has, or may write, this file."""
        real, own = Path(path).expanduser().resolve(), self.path.resolve()
        first = real.relative_to(own).parts[:1] if real.is_relative_to(own) else ()
        return any(fnmatch(name, pattern) for name in first for pattern in (*_WORK, "earlier-*"))

    def result(self) -> Result:
        self.description()
        if not self.has(RESULT):
            raise InputError(f"The run in {self.path} has no result yet. Wait for it, or resume it.")
        try:
            return Result.model_validate(self.read(RESULT))
        except ValidationError:
            raise Damaged(f"{self.path / RESULT} is damaged. {self._remedy(RESULT)}") from None

    def changed_method(self, now: dict[str, Any]) -> str | None:
        """What this release would do otherwise than the run that is here, whose description would be `now`.

        Refuses data or settings that the user has changed.
        """
        earlier, now = self.description(), json.loads(json.dumps(now))
        now = migrate.with_unnamed_model(earlier, now)
        ours, found = migrate.corrected(earlier, now), None
        for part, remedy in (
            ("data", "Use the data that it was begun with"),
            ("settings", "Use its own settings"),
        ):
            # A setting that is newer than the folder is None or False unless it was asked for.
            then = earlier[part]
            changed = [
                key for key, value in now[part].items() if (then[key] != value if key in then else value)
            ]
            if theirs := [key for key in changed if key not in ours]:
                raise InputError(
                    f"The run in {self.path} cannot resume with changed {part}: {listing(theirs)}. {remedy}, or "
                    "start a run in another folder."
                )
            found = found or (_CHANGES[part] if changed else None)
        is_same = all(now["method"].get(key) == value for key, value in earlier.get("method", {}).items())
        return found or (None if is_same else _CHANGES["method"])

    def _put_work_aside(self) -> None:
        """Into a folder within this one, which still opens as the run that it was."""
        aside = next(path for number in count(1) if not (path := self.path / f"earlier-{number}").exists())
        aside.mkdir()
        shutil.copyfile(self.path / RUN, aside / RUN)  # killed from here on, the run starts again once more
        for path in [path for pattern in _WORK for path in self.path.glob(pattern)]:
            path.replace(aside / path.name)

    def status(self) -> dict[str, Any]:
        """A run that was killed could not say so: it is running only while its lock is held."""
        self.description()
        locked, status = self._is_locked(), self.last_status()
        state = "running" if locked else "finished" if status["state"] == "finished" else "stopped"
        return status | {"state": state}

    def last_status(self) -> dict[str, Any]:
        status, unknown = self.recall(STATUS), {"state": "stopped", "evaluations": 0, "selected": []}
        if status and status.keys() >= unknown.keys():
            return status
        with suppress(InputError):
            result = self.result()
            state = "stopped" if result.stop_reason == "interrupted" else "finished"
            return {"state": state, "evaluations": result.evaluations, "selected": result.selected}
        return unknown

    def _is_locked(self) -> bool:
        try:
            with FileLock(self._lock_file(), blocking=False):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    @contextmanager
    def writing(self, description: dict[str, Any], anew: bool = False) -> Iterator[None]:
        """Begin a run here, or take up the one that is here: with its work, or if that is outdated, `anew`."""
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
            lock = FileLock(self._lock_file()).acquire(timeout=1)  # `status` may hold it for an instant
        except Timeout:
            raise InputError(
                f"Another process is running in {self.path}. Wait for it, or stop it first."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot make the run folder {self.path}: {disk_fault(error)}") from None
        with lock, self._explaining_disk_faults():
            if RUN in others and not anew:  # it may have been begun since we looked
                self.changed_method(description)
            self._remove_damaged()
            if anew:
                self._put_work_aside()
            self.write(RUN, {"format": FORMAT, "featsift": __version__} | description)
            yield

    def _lock_file(self) -> Path:
        """Locking empties it, so it must be no other file under a second name."""
        path = self.own_file(_LOCK)
        if path.is_file() and path.stat().st_size:
            path.unlink()
        return path

    def _remove_damaged(self) -> None:
        """So that the run rebuilds it, and writes through no link."""
        for place, folders, files in os.walk(self.path):
            within = Folder(place)
            for name in (*folders, *files):
                if name.endswith(".bin") and not within.has(name):
                    raise Damaged(
                        f"The journal {within.path / name} is a link. Put the file itself there, or delete it."
                    )
                path = within.own_file(name)
                if name.endswith(".json") and within.recall(name) is None:
                    path.unlink(missing_ok=True)
                elif name.endswith((".bin", ".arrows")) and within.has(name) and path.stat().st_nlink > 1:
                    with atomic_path(path) as copy:  # these are written in place
                        shutil.copyfile(path, copy)
        if self.has(RESULT) and self.has(RUN):
            try:
                self.result()
            except Damaged:
                (self.path / RESULT).unlink()

    @contextmanager
    def _explaining_disk_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.EROFS, errno.EACCES) and str(error.filename).startswith(str(self.path)):
                raise InputError(f"Cannot write in {self.path}: {disk_fault(error)}") from None
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RunError(
                f"The disk that holds {self.path} is full. The work so far is kept: free some space and resume."
            ) from None
