"""Each example checks that it found its planted answer, and exits with 1 if not."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "line",
    [
        "biomarkers.py --genes 500",
        "credit.py --rows 12000 --columns 24 --set model.max_iter=25",
        "claims.py",
        "search_ranking.py",
        "spectra.py --band 100",
    ],
)
def test_finds_the_planted_answer(line, tmp_path):
    script, *options = line.split()
    command = [sys.executable, str(EXAMPLES / script), *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith("Found")
