"""What reading a table costs: python -m benchmarks.reading [--scale 0.01] [--only memory|ratio|scaling]"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from featsift.data.source import TableSource
from featsift.data.table import load_table

REPEATS = 3


def write_table(path: Path, n_rows: int, n_columns: int) -> None:
    random = np.random.default_rng(0)
    values = random.standard_normal((n_columns, n_rows), dtype=np.float32)
    target = random.integers(0, 2, n_rows)
    # A row without a target and a constant column, so that the cost of dropping them is counted.
    values[0] = 1
    columns = [*values, pa.array(target, mask=np.arange(n_rows) == 1)]
    table = pa.table(columns, [*(f"f{index}" for index in range(n_columns)), "target"])
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pq.write_table(table, path, use_dictionary=False)


def load(path: Path) -> None:
    load_table(TableSource(str(path), target="target"))


def peak_of_loading(path: Path) -> int:
    """The most memory that the whole process held, libraries included."""
    load(path)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    """The best of a few runs."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def memory(folder: Path, scale: float) -> None:
    n_rows, n_columns, path = round(500_000 * scale), 400, folder / "tall.parquet"
    in_child(write_table, path, n_rows, n_columns)  # a child inherits its parent's peak
    size, peak = 4 * n_rows * n_columns, in_child(peak_of_loading, path)
    print(
        f"Parquet, {n_rows:,} x {n_columns} float32 ({size / 1e6:,.0f} MB): "
        f"peak {peak / 1e6:,.0f} MB, {peak / size:.2f} times the data"
    )


def ratio(folder: Path, scale: float) -> None:
    n_rows, n_columns, path = 200, round(50_000 * scale), folder / "wide.csv"
    write_table(path, n_rows, n_columns)
    ours = seconds(load, path)
    print(f"CSV, {n_rows} x {n_columns:,}: read, typed and screened in {ours:.2f} s")
    # pyarrow's time on a wide file depends much on its block size.
    for megabytes in (1, 16, 128):
        theirs = seconds(pyarrow.csv.read_csv, path, pyarrow.csv.ReadOptions(block_size=megabytes << 20))
        print(f"  pyarrow, {megabytes} MiB blocks: {theirs:.2f} s; ours is {ours / theirs:.2f} times that")


def scaling(folder: Path, scale: float) -> None:
    tall, wide = round(50_000 * scale), round(5_000 * scale)
    for suffix in ("csv", "parquet"):
        for shapes in (((tall, 40), (10 * tall, 40)), ((200, wide), (200, 10 * wide))):
            path, times = folder / f"scaling.{suffix}", []
            for shape in shapes:
                write_table(path, *shape)
                times.append(seconds(load, path))
            small, large = (f"{n_rows:,} x {n_columns:,}" for n_rows, n_columns in shapes)
            before, after = times
            print(
                f"{suffix}, {small} to {large}: {before:.2f} s to {after:.2f} s, {after / before:.1f} times"
            )


def main() -> None:
    parts = {"memory": memory, "ratio": ratio, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks every table, for a quick check")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else parts:
            parts[name](Path(folder), options.scale)


if __name__ == "__main__":
    main()
