"""Values in Ray's object store, and getting the user's own code there with them."""

import io
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import ray
from ray import cloudpickle

from featsift.engine.backends.pool import Shared
from featsift.errors import InputError

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_registry_lock = threading.Lock()  # cloudpickle's list of modules is the whole process's


@dataclass(frozen=True)
class Stored:
    reference: Any
    # What the driver put and this was made from. Ray redoes lost tasks, but only while those are held.
    sources: tuple[Any, ...]

    @property
    def key(self) -> str:
        return self.reference.hex()

    def get(self) -> Any:
        return ray.get(self.reference)


def put(value: Any, ship: Iterable[Any]) -> Stored:
    with _shipping(ship):
        reference = ray.put(value)
    return Stored(reference, (reference,))


def derive(function: Callable[..., Any], *inputs: Shared) -> Stored:
    stored = [one if isinstance(one, Stored) else put(one.get(), ()) for one in inputs]
    # A plain task, so that Ray redoes it if its result is lost; with no CPU, as the actors hold them all.
    task = ray.remote(num_cpus=0, max_retries=10, retry_exceptions=[MemoryError])(function)
    sources = {source for one in stored for source in one.sources}
    return Stored(task.remote(*(one.reference for one in stored)), tuple(sources))


def can_travel(objects: tuple[Any, ...]) -> bool:
    try:
        with _shipping(objects):
            return True
    except InputError:
        return False


@contextmanager
def _shipping(objects: Iterable[Any]) -> Iterator[None]:
    """Meanwhile the user's own classes and functions are pickled whole, rather than by name."""
    with _registry_lock, ExitStack() as undo:
        try:
            _Finder(undo).dump(tuple(objects))
            yield
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"The model, scoring or a stage cannot be sent to Ray ({str(error.__cause__ or error)[:200]}). "
                "Keep locks and open files out of it, or use the threads back end."
            ) from None


class _Finder(cloudpickle.CloudPickler):
    """Pickling meets all the code that an object needs, however deep: in a partial, a grid or a global."""

    def __init__(self, undo: ExitStack) -> None:
        super().__init__(io.BytesIO(), protocol=5, buffer_callback=lambda buffer: None)
        self._undo = undo

    def reducer_override(self, thing: Any) -> Any:
        is_code = isinstance(thing, type | FunctionType)
        module: Any = sys.modules.get(thing.__module__) if is_code else thing
        is_own = isinstance(module, ModuleType) and _is_own(module)
        if is_own and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(thing)


def _is_own(module: ModuleType) -> bool:
    if module.__name__ == "__main__":  # which has no file in a notebook
        return True
    path = getattr(module, "__file__", None) or ""
    installed = path.startswith(_INSTALLED) or "-packages" in path
    return path.endswith(".py") and not installed and module.__name__.partition(".")[0] != "featsift"
