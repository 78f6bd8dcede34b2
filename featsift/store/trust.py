"""What a run folder may have us import and build, unless the user trusts it. It may come from anyone."""

import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from featsift.errors import InputError
from featsift.models import explaining_libraries
from featsift.store.stored_types import STORED_TYPES

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class NotImportable(InputError):
    """What the folder names is not installed, or not in this version."""


def is_within(path: str | Path, folder: Path) -> bool:
    return Path(path).resolve().is_relative_to(folder.resolve())


def check_object(spec: str, folder: Path) -> None:
    """For `module:object`, which is about to be called: an estimator, or a function of the user's own."""
    found = _imported(spec, folder)
    if not (_is_estimator(found) or _is_users_own(found)):
        raise _refusal(spec, folder, "is no estimator, nor defined in a module of your own")


def check_stored_type(name: str, folder: Path) -> None:
    """For a class or function that a skops file names."""
    if name in STORED_TYPES:
        return
    found = _imported(":".join(name.rsplit(".", 1)), folder)
    home = f"{getattr(found, '__module__', '')}.{getattr(found, '__qualname__', '')}"
    has_moved = name.startswith("featsift.") and home.startswith("featsift.") and home in STORED_TYPES
    if not (has_moved or (isinstance(found, type) and _is_estimator(found)) or _is_users_own(found)):
        raise _refusal(name, folder, "is no estimator, no type that featsift knows, and not your own")


def _imported(spec: str, folder: Path) -> Any:
    module = spec.partition(":")[0]
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or (module != "__main__" and "__main__" in module):
        raise _refusal(spec, folder, "is a part of Python itself, or a program")
    try:
        found = None if package in sys.modules else find_spec(package)
        places = [found.origin, *(found.submodule_search_locations or ())] if found else []
        if any(place and is_within(place, folder) for place in places):
            raise _refusal(spec, folder, "lies inside the folder")
        with explaining_libraries():
            return resolve_name(spec)
    except InputError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        raise NotImportable(
            f"The run in {folder} needs {spec}, which cannot be imported ({error}). Run this where Python finds "
            "that module. One inside the run folder needs --trust."
        ) from None


def _is_estimator(thing: Any) -> bool:
    return hasattr(thing, "fit") and hasattr(thing, "get_params")


def _is_users_own(thing: Any) -> bool:
    module = sys.modules.get(str(getattr(getattr(thing, "func", thing), "__module__", "")))
    if module is None or module.__name__.startswith("featsift"):
        return False
    path = getattr(module, "__file__", None) or ""
    is_installed = path.startswith(_INSTALLED) or "-packages" in path
    return module.__name__ == "__main__" or (path.endswith(".py") and not is_installed)


def _refusal(name: str, folder: Path, why: str) -> InputError:
    return InputError(
        f"The run in {folder} names {name}, which {why}. If you trust whoever made the folder, add --trust "
        "(trust=True in load_run)."
    )
