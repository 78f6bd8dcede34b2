"""Fitted models and stages in a run folder. skops stores them, since loading a pickle runs any code."""

from typing import Any

from featsift.errors import InputError
from featsift.io.writing import atomic_path
from featsift.shortage import raise_if_shortage
from featsift.store.folder import Damaged, Folder
from featsift.store.trust import check_stored_type


def save_object(thing: Any, folder: Folder, name: str) -> bool:
    """Whether it could be stored: `skops` cannot hold a lambda, for one."""
    from skops import io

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


def load_object(folder: Folder, name: str) -> Any:
    path = folder.path / name
    if not folder.has(name):
        raise InputError(
            f"The fitted stage {path} is missing, or could not be stored. Fit the search in Python and call "
            "its transform."
        )
    from skops import io

    try:
        types = io.get_untrusted_types(file=path)
        for one in [] if folder.trust else types:
            check_stored_type(one, folder.path)
        return io.load(path, trusted=types)
    except InputError:
        raise
    except Exception as error:  # of the zip file, its JSON or the object itself
        raise Damaged(f"{path} cannot be read ({error}). Resume the run, which rebuilds it.") from None
