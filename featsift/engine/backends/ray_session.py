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
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from featsift.errors import InputError, RunError
from featsift.kernels.jit import cache_root

_CONNECT_SECONDS = 5
_RAY_ADDRESS_SPACE, _SMALLEST_STORE, _USUAL_STORE_SHARE = 1_600_000_000, 100_000_000, 0.3
_MARK = "FEATSIFT_RAY"  # in the environment of a private Ray's workers
_lock = threading.Lock()
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR, "configure_logging": False}


def has_ray() -> bool:
    return find_spec("ray") is not None


def ray_is_running() -> bool:
    return sys.modules.get("ray") is not None and sys.modules["ray"].is_initialized()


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
                    if self._private:
                        _start_private(n_cpus, ending)
                    else:
                        _join(str(address), ending)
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
def _restoring_process(changes: dict[str, str]) -> Iterator[None]:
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
    token = Path(home, ".ray", "auth_token")  # or Ray makes one, and says so
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    return home


def _object_store_bytes() -> int | None:
    """None leaves it to Ray. Every process maps the whole store, so it must fit under `ulimit -v`."""
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    if limit < 0:
        return None
    needed = process.memory_info().vms + _RAY_ADDRESS_SPACE
    size = (limit - needed) // 2
    if size < _SMALLEST_STORE:
        raise RunError(
            f"Ray cannot start under this limit on address space (ulimit -v): it is {limit / 1e9:.1f} GB, and "
            f"Ray needs {(needed + 2 * _SMALLEST_STORE) / 1e9:.1f} GB. Raise it, or use the threads back end."
        )
    return size if size < _USUAL_STORE_SHARE * psutil.virtual_memory().available else None


def _start_private(n_cpus: int, ending: ExitStack) -> None:
    store_bytes = _object_store_bytes()
    # Sockets live in the session's folder, and their paths may have 107 bytes: TMPDIR can be too long.
    scratch = tempfile.mkdtemp(prefix="fs-", dir="/tmp" if os.name == "posix" else None)
    ending.callback(shutil.rmtree, scratch, ignore_errors=True)
    changes = {
        "RAY_AUTH_TOKEN_PATH": str(Path(_private_home(), ".ray", "auth_token")),
        "RAY_enable_worker_prestart": "0",  # those would have the wrong HOME, and go unused
        "RAY_prestart_worker_first_driver": "0",
        "RAY_worker_niceness": "0",  # as threads have it; by default any other program would starve them
        "SPT_NOENV": "1",  # or a worker's new title overwrites the environment by which it is found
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
    if store_bytes:  # each of Ray's many threads would reserve 64 MB
        changes["MALLOC_ARENA_MAX"] = "2"
    # These two are read when Ray is imported, so from then on they are set in its constants.
    with _restoring_process({}):
        import ray
        from ray._private import ray_constants

    for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
        ending.callback(setattr, ray_constants, name, getattr(ray_constants, name))
        setattr(ray_constants, name, False)
    ending.callback(_forget_token)
    others = set(psutil.Process().children())
    for_workers = {"env_vars": {"HOME": str(Path.home()), _MARK: scratch}}
    with _restoring_process(changes):
        _forget_token()
        try:
            ray.init(
                address="local",
                num_cpus=n_cpus,
                include_dashboard=False,
                object_store_memory=store_bytes,
                runtime_env=for_workers,
                **_QUIET,
            )
        except Exception as error:  # Ray raises plain ones
            raise RunError(
                f"Ray could not start here ({str(error).strip()}). Use the threads back end."
            ) from None
        finally:
            ending.callback(_shut_down, set(psutil.Process().children()) - others, scratch)


def _forget_token() -> None:
    """Ray keeps the first token that it reads, and would offer it to every later cluster."""
    if loader := getattr(sys.modules["ray"]._raylet, "AuthenticationTokenLoader", None):  # from Ray 2.52
        loader.instance().reset_cache()


def _shut_down(daemons: set[psutil.Process], mark: str) -> None:
    """`ray.shutdown` returns before the workers and agents under its daemons have gone."""
    ours = [
        *daemons,
        *(child for one in daemons if one.is_running() for child in one.children(recursive=True)),
    ]
    _leave()
    # Those that were starting, and whatever a model began in a worker that has died since.
    ours += _marked(mark)
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(ours, timeout=2)


def _marked(mark: str) -> Iterator[psutil.Process]:
    """Environments hold secrets, so that of a process older than this one is not read: it cannot be ours."""
    born = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= born and process.environ().get(_MARK) == mark:
                yield process


def _check_reachable(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("it is not of the form HOST:PORT")
    socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()


def _leave() -> None:
    import ray

    with _restoring_process({}):
        ray.shutdown()


def _join(address: str, ending: ExitStack) -> None:
    # Left alone, Ray would knock at a wrong address twenty times, for many minutes.
    with _restoring_process({"RAY_gcs_server_port_wait_time_s": "1"}):
        import ray

        ending.callback(_leave)
        try:
            if address != "auto":
                _check_reachable(address)
            ray.init(address=address, **_QUIET)
        except getattr(ray.exceptions, "AuthenticationError", ()):  # from Ray 2.52
            raise InputError(
                f"The Ray cluster at {address!r} wants a token. Put it in RAY_AUTH_TOKEN or in "
                "~/.ray/auth_token; the head node has it in that file."
            ) from None
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot join a Ray cluster at the address {address!r} ({str(error).strip()}). Give the head "
                "node's HOST:PORT, or leave the address out to work on this machine."
            ) from None
