"""Running the command line in this process."""

import json
import shlex

from typer.testing import CliRunner

from featsift.cli.app import app


def attempt(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def output(line):
    done = attempt(line)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def as_json(line):
    return json.loads(output(f"{line} --json"))
