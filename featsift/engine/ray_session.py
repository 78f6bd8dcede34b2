"""Getting a Ray: the caller's own, a cluster joined by address, or a private one on this machine.

By default a local Ray listens on every interface, probes cloud metadata addresses and reports usage. The
private one does none of that; docs/cluster.md says what each setting below prevents.
"""

import atexit
import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from featsift.errors import InputError
from featsift.jit import cache_root

_lock = threading.Lock()
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR, "configure_logging": False}


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


class _Sessions:
    """A process has one Ray. Searches that overlap share it, and the last of them ends it if it is ours."""

    def __init__(self) -> None:
        self._users, self._ending, self._private = 0, ExitStack(), False

    @contextmanager
    def __call__(self, address: str | None, n_cpus: int) -> Iterator[bool]:
        """Gives whether it is a private Ray."""
        with _lock:
            if not self._users and not ray_is_running():
                with ExitStack() as ending:
                    self._private = address in (None, "local")
                    _start_private(n_cpus, ending) if self._private else _join(str(address), ending)
                    self._ending = ending.pop_all()
            self._users += 1
        try:
            yield self._private
        finally:
            with _lock:
                self._users -= 1
                if not self._users:
                    self._private = False
                    self._ending.close()


ray_session = _Sessions()


@contextmanager
def _borrowed_process(changes: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the children that Ray starts; then undo that, and what Ray changed."""
    environment, on_terminate, hook = dict(os.environ), signal.getsignal(signal.SIGTERM), sys.excepthook
    os.environ.update(changes)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        sys.excepthook = hook
        if threading.current_thread() is threading.main_thread() and on_terminate is not None:
            signal.signal(signal.SIGTERM, on_terminate)


@cache
def _private_home() -> str:
    """Kept until exit: Ray reads the file after `init` returns, and keeps its token here."""
    home = tempfile.mkdtemp(prefix="featsift-ray-")
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    Path(home, ".ray").mkdir()
    Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))  # or Ray makes one, and says so
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    return home


def _start_private(n_cpus: int, ending: ExitStack) -> None:
    # Sockets live in the session's folder, and their paths may have 107 bytes: TMPDIR can be too long.
    scratch = tempfile.mkdtemp(prefix="fs-", dir="/tmp" if os.name == "posix" else None)
    ending.callback(shutil.rmtree, scratch, ignore_errors=True)
    changes = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "HOME": _private_home(),
        "RAY_TMPDIR": scratch,
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "NUMBA_CACHE_DIR": cache_root(),
    }
    usual = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1" if sys.platform == "linux" else "0")
    imported = "ray" in sys.modules
    with _borrowed_process(changes):
        import ray
        from ray._private import ray_constants

        # These two are read when Ray is imported, which may have been earlier.
        before = ray_constants.ENABLE_RAY_CLUSTER if imported else usual.lower() in ("1", "true")
        ending.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", before)
        ending.callback(
            setattr,
            ray_constants,
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV",
            ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV,
        )
        ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        others = set(psutil.Process().children())
        ending.callback(ray.shutdown)
        ray.init(address="local", num_cpus=n_cpus, include_dashboard=False, **_QUIET)
    ending.callback(_shut_down, set(psutil.Process().children()) - others)


def _shut_down(daemons: set[psutil.Process]) -> None:
    """`ray.shutdown` returns before the workers and agents under its daemons have gone."""
    import ray

    ours = [
        *daemons,
        *(child for one in daemons if one.is_running() for child in one.children(recursive=True)),
    ]
    with _borrowed_process({}):
        ray.shutdown()
    for process in ours:
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue
    psutil.wait_procs(ours, timeout=2)


def _join(address: str, ending: ExitStack) -> None:
    with _borrowed_process({}):
        import ray

        ending.callback(ray.shutdown)
        try:
            ray.init(address=address, **_QUIET)
        except ray.exceptions.AuthenticationError:
            raise InputError(
                f"The Ray cluster at {address!r} wants a token. Put it in RAY_AUTH_TOKEN or in "
                "~/.ray/auth_token; the head node has it in that file."
            ) from None
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot join a Ray cluster at the address {address!r} ({str(error).strip()}). Give the head "
                "node's HOST:PORT, or leave the address out to work on this machine."
            ) from None
