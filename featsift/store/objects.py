"""Fitted models and stages in a run folder. skops stores them, since loading a pickle runs any code."""

import os
import re
import warnings
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from zipfile import ZipFile

from featsift.errors import InputError, one_line
from featsift.io.writing import atomic_path
from featsift.models import explaining_libraries
from featsift.printing import command_line
from featsift.shortage import raise_if_shortage
from featsift.store.folder import Damaged, Folder
from featsift.store.trust import NotImportable, check_stored_type

_LIBRARIES = "numba numpy pandas pyarrow ray scikit-learn scipy skops lightgbm xgboost xgboost-cpu catboost"
_SKLEARN_VERSION = re.compile(rb'"_sklearn_version": \{[^}]*?"content": "\\"([\w.+]+)')


@cache
def library_versions() -> dict[str, str]:
    """Of those that are installed."""
    versions = {}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            versions[name.removesuffix("-cpu")] = version(name)
    return versions


def _skops() -> Any:
    """It imports scikit-learn's test helpers. In 1.6, beside anndata's array-api-compat, those insist on a variable."""
    with suppress(RuntimeError):
        return import_module("skops.io")
    earlier = os.environ.get("SCIPY_ARRAY_API")
    os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy has read it already, and stays as it is
    try:
        return import_module("skops.io")
    finally:
        os.environ.pop("SCIPY_ARRAY_API", None)
        os.environ.update({"SCIPY_ARRAY_API": earlier} if earlier else {})


def save_object(thing: Any, folder: Folder, name: str) -> bool:
    """Whether it could be stored: `skops` cannot hold a lambda, for one."""
    io = _skops()
    try:
        stored = io.dumps(thing)
        io.loads(stored, trusted=io.get_untrusted_types(data=stored))
    except Exception as error:  # skops lets through whatever the object's own methods raise
        raise_if_shortage(error)
        folder.own_file(name).unlink(missing_ok=True)
        return False
    with atomic_path(folder.own_file(name)) as scratch:
        scratch.write_bytes(stored)
    return True


def other_sklearn(folder: Folder, name: str) -> str | None:
    """The version of scikit-learn that fitted the stored object, unless that is the installed one."""
    try:
        with ZipFile(folder.path / name) as file:
            found = _SKLEARN_VERSION.search(file.read("schema.json"))
    except Exception:  # loading it will say what is wrong
        return None
    return found[1].decode() if found and found[1].decode() != version("scikit-learn") else None


def load_object(folder: Folder, name: str, try_out: Callable[[Any], Any] | None = None) -> Any:
    """`try_out` uses it once: under another scikit-learn it may load, and yet lack an attribute."""
    path, io, types = folder.path / name, _skops(), list[str]()
    if not folder.has(name):
        raise InputError(
            f"The fitted stage {path} is missing, or could not be stored. Fit the search in Python and call "
            "its transform."
        )
    other, refit = (
        other_sklearn(folder, name),
        command_line(["featsift", "resume", str(folder.path), "--refit"]),
    )
    try:
        with explaining_libraries(), warnings.catch_warnings(action="ignore") if other else nullcontext():
            types = io.get_untrusted_types(file=path)
            for one in [] if folder.trust else types:
                check_stored_type(one, folder.path)
            thing = io.load(path, trusted=types)
            if other and try_out:
                _raise_if_incomplete(thing, try_out)
    except Exception as error:  # of the zip file, its JSON or the object itself
        raise_if_shortage(error)
        if isinstance(error, InputError) and not isinstance(error, NotImportable):
            raise
        if changes := _changed_versions(folder, types, other):
            raise InputError(
                f"{path} was stored under {changes}, and cannot be used. Install that again, or fit it anew with: "
                f"{refit}"
            ) from error
        if isinstance(error, InputError):
            raise
        raise Damaged(f"{path} cannot be read ({one_line(error)}). Fit it anew with: {refit}") from None
    if other:
        warnings.warn(
            f"{path} was stored under {_changed_versions(folder, [], other)}, so its results may be wrong. Fit it "
            f"anew with: {refit}",
            stacklevel=2,
        )
    return thing


def _raise_if_incomplete(thing: Any, try_out: Callable[[Any], Any]) -> None:
    try:
        try_out(thing)
    except Exception as error:  # any other error may be the made-up input's fault
        if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("sklearn."):
            raise


def _changed_versions(folder: Folder, types: list[str], sklearn: str | None) -> str:
    """Of scikit-learn, of skops, and of the libraries that define `types`."""
    recorded, now = (folder.recall("result.json") or {}).get("versions", {}), library_versions()
    then = {name: recorded.get(name) for name in ("skops", *(one.partition(".")[0] for one in types))}
    return " and ".join(
        f"{name} {old} (now {now[name]})"
        for name, old in ({"scikit-learn": sklearn} | then).items()
        if old and now.get(name, old) != old
    )
