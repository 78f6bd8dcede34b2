"""A tutorial's code, run as it is written, with the featsift beside this Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

from featsift import load_run

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


def follow(name, folder, instead=lambda code: False, **variables):
    """`instead` may take over a block. Gives the run's search, and its report."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": ""} | variables
    page = (TUTORIALS / f"{name}.md").read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page, re.S | re.M):
        if not instead(code):
            runner = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
            subprocess.run([*runner, code], cwd=folder, env=environment, check=True)
    return load_run(Path(folder, "run")), Path(folder, "run", "report.html").read_text(encoding="utf-8")
