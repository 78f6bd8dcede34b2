"""Running the command line in this process."""

import json
import shlex

from typer.testing import CliRunner

from featsift.cli.app import app


def featsift(line, status=0):
    """What it printed: the output, or the message if it is meant to fail."""
    words = shlex.split(line)
    if words[0] not in ("report", "predict", "export"):
        words += ["--backend", "threads"]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stderr if status else json.loads(done.stdout) if "--json" in words else done.stdout
