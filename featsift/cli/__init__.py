"""The `featsift` command. Modules here import the engine only when a command runs, so `--help` is quick."""

import atexit
import faulthandler
import gc
import io
import os
import signal
import sys
import threading
import time

_launched: float | None = None


def started() -> float:
    """When the command began, for time limits, which include the imports. By `time.monotonic`."""
    return time.monotonic() if _launched is None else _launched


def _leave_if_a_fit_still_runs(status: int) -> None:
    """A time limit can leave one behind. If it is inside OpenBLAS, that library's own exit may wait for ever."""
    if any(thread.name == "featsift-worker" for thread in threading.enumerate()):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def main() -> None:
    global _launched
    _launched, status = time.monotonic(), 1
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # like Ctrl-C, also outside a search
    faulthandler.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has no code for TGF-β
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(lambda: _leave_if_a_fit_still_runs(status))  # first, so that it runs after all others
    # With so many modules, collections would take half a second of the imports, and again of the exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        from featsift.cli.app import app

        app(prog_name="featsift")
    except KeyboardInterrupt:  # while importing
        status = 130
        raise SystemExit(status) from None
    except SystemExit as stop:  # how the app always ends
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
