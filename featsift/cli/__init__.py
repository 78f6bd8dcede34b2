"""The `featsift` command. Modules here import the engine only when a command runs, so `--help` is quick."""

import time

_launched: float | None = None


def started() -> float:
    """When the command began, for time limits, which include the imports. By `time.monotonic`."""
    return time.monotonic() if _launched is None else _launched


def main() -> None:
    global _launched
    _launched = time.monotonic()
    from featsift.cli.app import app

    app(prog_name="featsift")
