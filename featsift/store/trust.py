"""What a run folder may have us import and build, unless the user trusts it. It may come from anyone."""

import inspect
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from featsift.errors import InputError

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# Where fitted models keep their state: the modules whose classes are known, and those whose functions are too.
_OURS = ("featsift.data.", "featsift.models.", "featsift.rankers.", "featsift.reducers.")
_CLASS_HOMES = (
    *_OURS,
    *("sklearn.", "imblearn.", "sksurv.", "lightgbm.", "xgboost.", "catboost.", "_loss.", "pandas."),
    *("numpy.dtype", "numpy.random.", "scipy.sparse.", "scipy.spatial.", "scipy.interpolate."),
)
_FUNCTION_HOMES = (*_OURS, "sklearn.feature_selection.", "sklearn.metrics.", "sklearn.utils.validation.")
_PLAIN = {
    *(f"builtins.{name}" for name in ("bytearray", "bytes", "complex", "frozenset", "object", "range")),
    *("collections.OrderedDict", "collections.defaultdict", "datetime.date", "datetime.datetime"),
    "functools.partial",
}


def is_within(path: str | Path, folder: Path) -> bool:
    return Path(path).resolve().is_relative_to(folder.resolve())


def check_object(spec: str, folder: Path) -> None:
    """For `module:object`, which is about to be called: an estimator, or a function of the user's own."""
    found = _imported(spec, folder)
    if not (_is_estimator(found) or _is_users_own(found)):
        raise _refusal(spec, folder, "is no estimator, nor defined in a module of your own")


def check_stored_type(name: str, folder: Path) -> None:
    """For a class or function that a skops file names."""
    if name in _PLAIN:
        return
    found = _imported(":".join(name.rsplit(".", 1)), folder)
    home = getattr(inspect.getmodule(found), "__name__", "")
    is_class = isinstance(found, type)
    place = f"{home}." if name.startswith("featsift.") else name  # ours may have moved since
    known = place.startswith(_CLASS_HOMES if is_class else _FUNCTION_HOMES)
    # A name may lead to what its module only imports; and pandas' classes for files open them.
    known &= home.partition(".")[0] in (name.partition(".")[0], "")
    known &= not (name.startswith("pandas.") and name.endswith(("Writer", "Reader", "Store", "File")))
    if not (known or (is_class and _is_estimator(found)) or _is_users_own(found)):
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
        return resolve_name(spec)
    except InputError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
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
