"""ReliefF beside fast-select, and mRMR beside mrmrs: python -m benchmarks.filters DATA_FOLDER

Both sides are warmed up and get the same cores. mrmrs is handed a polars frame, the others a NumPy array.
Each time is the best of three whole fits.
"""

import argparse
import json
import os
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count

from featsift import Ranker

TABLES = ("madelon_train", "basehock")
KEPT = 20
NEIGHBOURS = 10


def best_seconds(fit: Callable[[], object]) -> float:
    fit()
    return min(timeit.repeat(fit, number=1, repeat=3))


def compare(title: str, peer: str, ours: Callable[[], set[int]], theirs: Callable[[], set[int]]) -> None:
    our_seconds, their_seconds = best_seconds(ours), best_seconds(theirs)
    print(
        f"{title}: featsift {our_seconds:.3f} s, {peer} {their_seconds:.3f} s, "
        f"{their_seconds / our_seconds:.1f}x as fast; {len(ours() & theirs())} of {KEPT} features in common"
    )


def run(folder: Path, name: str, rows: int | None, cores: int) -> None:
    import fast_select
    import mrmrs
    import polars as pl

    table = pd.read_parquet(folder / f"{name}.parquet")
    if rows:
        table = table.sample(rows, random_state=0)
    y = table.pop("target").to_numpy(dtype=np.int64)
    X = np.ascontiguousarray(table, dtype=np.float64)
    frame, target = pl.DataFrame(X, schema=list(map(str, range(X.shape[1]))), orient="row"), pl.Series(y)

    def ours(method: str, **settings: int) -> set[int]:
        return set(Ranker(method, k=KEPT, n_jobs=cores, **settings).fit(X, y).get_support(indices=True))

    def our_relieff() -> set[int]:
        return ours("relieff", n_neighbors=NEIGHBOURS)

    def their_relieff() -> set[int]:
        # By default it takes a column of few values for a category, which is another distance.
        peer = fast_select.ReliefF(
            KEPT, discrete_limit=0, n_neighbors=NEIGHBOURS, backend="cpu", n_jobs=cores
        )
        return set(peer.fit(X, y).top_features_)

    def their_mrmr() -> set[int]:
        return {int(feature.name) for feature in mrmrs.mrmr(frame, target, KEPT, "classification")}

    print(f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, {cores} cores")
    compare("  ReliefF", "fast-select", our_relieff, their_relieff)
    compare("  mRMR", "mrmrs", lambda: ours("mrmr"), their_mrmr)
    if name == "madelon_train":
        relevant = set(json.loads((folder / "madelon_relevant.json").read_text()))
        print(
            f"  Relevant features in ReliefF's top {KEPT}: featsift {len(our_relieff() & relevant)}, "
            f"fast-select {len(their_relieff() & relevant)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the Parquet tables and madelon_relevant.json")
    parser.add_argument("--cores", type=int, default=cpu_count())
    parser.add_argument("--rows", type=int, help="use only this many rows, to try the script")
    arguments = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(arguments.cores)  # mrmrs reads it when it first runs
    for name in TABLES:
        run(arguments.folder, name, arguments.rows, arguments.cores)


if __name__ == "__main__":
    main()
