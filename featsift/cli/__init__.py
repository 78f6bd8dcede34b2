"""The `featsift` command. Modules here import the engine only when a command runs, so `--help` is quick."""

import time

STARTED = time.monotonic()


def main() -> None:
    from featsift.cli.app import app

    app(prog_name="featsift")
