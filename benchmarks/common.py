"""What the benchmarks share."""

import argparse
import json
import platform
import time
from pathlib import Path

import joblib
import pandas as pd


def arguments(description, parts):
    """The data folder, and which parts to run: all by default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of Parquet files, each with a column `target`")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    print(f"{joblib.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    return given.data, given.parts or list(parts)


def load(folder, *names):
    """The files' rows, stacked."""
    frame = pd.concat([pd.read_parquet(folder / f"{name}.parquet") for name in names])
    y = frame.pop("target").to_numpy()
    return frame.to_numpy(dtype=float), y


def madelon_relevant(folder):
    return set(json.loads((folder / "madelon_relevant.json").read_text()))


def seconds(work, repeats=1):
    """The least time of several runs, and the last result."""
    least = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        least = min(least, time.perf_counter() - started)
    return least, result
