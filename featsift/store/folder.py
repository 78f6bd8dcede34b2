"""A folder of JSON files that are written whole or not at all, and that show when they are damaged."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import xxhash

from featsift.errors import InputError
from featsift.io.source import is_uri
from featsift.io.writing import atomic_path


class Damaged(InputError):
    """A file is not as it was written."""


class Folder:
    def __init__(self, path: str | Path | None, trust: bool = False) -> None:
        """With no path, a temporary folder that lasts as long as this object. For `trust`, see trust.py."""
        if is_uri(str(path)):
            raise InputError(
                "A run folder cannot be a URI. Name a local or mounted folder, and copy it afterwards."
            )
        self.durable, self.trust = path is not None, trust
        if path is None:
            path = tempfile.mkdtemp(prefix="featsift-run-")
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        self.path = Path(path).absolute()

    def child(self, name: str) -> Self:
        """A folder within this one, for one of several searches. This one's lock and description cover it."""
        child = type(self)(self.path / name, self.trust)
        child.path.mkdir(parents=True, exist_ok=True)
        child.durable = self.durable
        return child

    def has(self, name: str) -> bool:
        return _is_plain(self.path / name)

    def own_file(self, name: str) -> Path:
        """A path to write to. A link there is removed, since it may lead anywhere."""
        path = self.path / name
        if os.path.lexists(path) and not _is_plain(path):
            path.unlink()
        return path

    def read(self, name: str) -> dict[str, Any]:
        """A file without a checksum is believed: a user may edit one and delete that line."""
        path = self.path / name
        if not os.path.lexists(path):
            raise InputError(f"{self.path} is not a run folder: it has no {name}. Check the path.")
        try:
            if not self.has(name):
                raise ValueError("it is a link")
            content = json.loads(path.read_text(encoding="utf-8"))
            if not isinstance(content, dict):
                raise ValueError("it holds no JSON object")
            if content.pop("checksum", None) not in (None, _checksum(content)):
                raise ValueError("its checksum differs; if you edited it, delete that line")
            for other, checksum in content.pop("beside", {}).items():
                if not self.has(other) or _file_checksum(self.path / other) != checksum:
                    raise ValueError(f"{other} has changed")
        except (ValueError, OSError) as error:
            raise Damaged(f"{path} is damaged ({error}). {self._remedy(name)}") from None
        return content

    def _remedy(self, name: str) -> str:
        return "Resume the run, which rebuilds it."

    def recall(self, name: str) -> dict[str, Any] | None:
        """None if it is missing or damaged."""
        try:
            return self.read(name)
        except InputError:
            return None

    def write(self, name: str, content: dict[str, Any], beside: Iterable[str] = ()) -> None:
        """`beside` are files, already written, whose damage shall count as this one's."""
        if others := {other: _file_checksum(self.path / other) for other in beside}:
            content = content | {"beside": others}
        with atomic_path(self.own_file(name)) as path:
            path.write_text(
                json.dumps({"checksum": _checksum(content), **content}, indent=1), encoding="utf-8"
            )


def _is_plain(path: Path) -> bool:
    return not path.is_symlink() and (path.is_file() or path.is_dir())


def _checksum(content: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content).encode())


def _file_checksum(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(path.read_bytes())
