"""ReliefF beside fast-select, and mRMR beside mrmrs, on the same cores. Each time is the best of four fits."""

import numpy as np

from benchmarks.common import load, madelon_relevant, run, seconds
from featsift import Ranker

KEPT, NEIGHBOURS = 20, 10


def tables(folder):
    for name in ("madelon_train", "basehock"):
        X, y = load(folder, name)
        yield name, np.ascontiguousarray(X), y.astype(np.int64)


def beside(peer, theirs, ranker, name, X, y):
    """Both sides' columns."""
    our_seconds, ours = seconds(lambda: set(ranker.fit(X, y).get_support(indices=True)), 4)
    their_seconds, chosen = seconds(lambda: set(theirs()), 4)
    print(
        f"{ranker.method} on {name}: {our_seconds:.3f} s; {peer}: {their_seconds:.3f} s; "
        f"{their_seconds / our_seconds:.1f} times; {len(ours & chosen)} of {KEPT} features in common",
        flush=True,
    )
    return ours, chosen


def relieff(folder):
    from fast_select import ReliefF

    # By default it takes a column of few values for a category, which is another distance.
    peer = ReliefF(KEPT, discrete_limit=0, n_neighbors=NEIGHBOURS, backend="cpu", n_jobs=-1)
    ranker = Ranker("relieff", k=KEPT, n_neighbors=NEIGHBOURS)
    for name, X, y in tables(folder):
        both = beside("fast-select", lambda X=X, y=y: peer.fit(X, y).top_features_, ranker, name, X, y)
        if name == "madelon_train":
            print(
                "  Relevant among them, ours and theirs:",
                [len(one & madelon_relevant(folder)) for one in both],
            )


def mrmr(folder):
    import mrmrs
    import polars

    for name, X, y in tables(folder):
        given = polars.DataFrame(X, schema=list(map(str, range(X.shape[1]))), orient="row"), polars.Series(y)

        def theirs(given=given):
            return [int(feature.name) for feature in mrmrs.mrmr(*given, KEPT, "classification")]

        beside("mrmrs", theirs, Ranker("mrmr", k=KEPT), name, X, y)


if __name__ == "__main__":
    run(__doc__, {"relieff": relieff, "mrmr": mrmr})
