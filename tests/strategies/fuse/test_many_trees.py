"""Long rounds, their summaries, and the log on disk."""

import errno
import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from featsift import FeatureSearch
from featsift.data.ragged import Ragged
from featsift.errors import RunError
from featsift.strategies import FUSE
from featsift.strategies.fuse import log as history
from featsift.strategies.fuse import strategy
from featsift.strategies.fuse.log import History, Log, unpacked
from featsift.strategies.fuse.outputs import effect_scores, merge, most_visited_path
from featsift.strategies.fuse.rounds import LONGEST_ROUND, Forest, round_lengths, schedule, summarise
from featsift.strategies.fuse.tree import new_rave

X = np.random.default_rng(0).normal(size=(60, 20))
y = X[:, 0] * X[:, 1] > 0


def fit(fuse, max_evals, **settings):
    return FeatureSearch("lda", fuse, n_features=2, max_evals=max_evals, **settings).fit(X, y)


def random_log(seed, length, n_units=6):
    rng = np.random.default_rng(seed)
    subsets = Ragged.of(rng.permutation(n_units)[: rng.integers(n_units + 1)] for _ in range(length))
    depths = rng.integers(subsets.sizes + 1).astype(np.int32)
    return Log(subsets, depths, (depths == subsets.sizes) & (rng.random(length) < 0.5), rng.random(length))


@pytest.fixture
def played(monkeypatch):
    """The log of each round that was run, by its tree and first iteration."""

    def recording(forest, turn):
        if (log := play(forest, turn)) and turn.tree >= 0:
            logs[turn.tree, turn.first] = log
        return log

    logs, play = {}, Forest.play
    monkeypatch.setattr(Forest, "play", recording)
    return logs


@pytest.mark.parametrize(
    ("n_trees", "round_length", "expected"),
    [
        (1, None, [250] * 5),
        (8, None, [250] * 5),
        (64, 250, [250] * 5),
        (64, None, [2000, 4000, 6000, 8000, 8000]),
        (10_000, None, [8000, 16_000, 24_000, 32_000, 40_000]),
    ],
)
def test_rounds_lengthen_only_with_many_trees_and_no_length_given(n_trees, round_length, expected):
    assert list(islice(round_lengths(n_trees, round_length), 5)) == expected


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.none() | st.integers(100, 900), st.integers(1, 100_000))
def test_the_budget_only_cuts_the_schedule(n_trees, round_length, budget):
    *whole, last = schedule(n_trees, round_length, budget)
    *same, uncut = islice(schedule(n_trees, round_length, 10**9), len(whole) + 1)
    assert (whole, last[:2]) == (same, uncut[:2])
    done = Counter()
    for tree, first, length in [*whole, last]:
        assert first == done[tree]
        done[tree] += length
    assert done.total() == budget


def test_a_summary_holds_the_sums_of_its_log():
    log = random_log(0, 300)
    present = np.array([np.isin(np.arange(6), units) for units in log.subsets]).astype(int)
    summary = summarise(log, 6, log.packed())
    assert summary.pairs.tolist() == (present.T @ present)[np.tril_indices(6)].tolist()
    assert np.iinfo(summary.pairs.dtype).max >= LONGEST_ROUND
    assert unpacked(summary.log).to_arrow() == log.to_arrow()
    np.testing.assert_allclose(
        effect_scores([], summary.rave, summary.pairs), Ridge(1.0).fit(present, log.rewards).coef_, atol=1e-6
    )


@pytest.mark.parametrize("most_units", [20, 19], ids=["summarised", "too wide for that"])
def test_many_trees_rank_by_the_ridge_regression_of_all_rounds(monkeypatch, played, most_units):
    monkeypatch.setattr(strategy, "MOST_SUMMARISED_UNITS", most_units)
    search = fit(FUSE(n_trees=9), 4000)
    log = Log.joined(list(played.values()))
    present = np.zeros((4000, 20))
    present[np.repeat(np.arange(4000), log.subsets.sizes), log.subsets.items] = 1
    assert len(played[0, 281]) == 562
    assert (
        np.argsort(search.ranking_).tolist() == np.argsort(-Ridge().fit(present, log.rewards).coef_).tolist()
    )


def test_long_rounds_are_the_same_for_any_workers_and_after_a_resume(tmp_path, played):
    def outcome(search):
        return search.ranking_.tolist(), {key: log.to_arrow() for key, log in played.items()}

    fuse = FUSE(n_trees=9)
    expected = outcome(fit(fuse, 9000, n_jobs=1))
    played.clear()
    fit(fuse, 4000, n_jobs=3, run_dir=tmp_path)
    finished = {key: log for key, log in played.items() if key != (2, 281)}  # that one was cut
    assert outcome(fit(fuse, 9000, n_jobs=2, run_dir=tmp_path)) == expected
    assert all(played[key] is log for key, log in finished.items())


@pytest.mark.parametrize("given", [{}, {"output": "path"}, {"reward": "model"}], ids=str)
def test_a_log_on_disk_gives_the_answer_of_one_in_memory(monkeypatch, tmp_path, given):
    fuse, budget = FUSE(n_trees=3, **given), 45 if "reward" in given else 3000
    expected = fit(fuse, budget).ranking_.tolist()
    monkeypatch.setattr(history, "_MOST_BYTES", 20_000)
    fit(fuse, budget * 2 // 3, run_dir=tmp_path)
    assert fit(fuse, budget, run_dir=tmp_path).ranking_.tolist() == expected


def test_memory_stays_far_below_the_log_also_while_it_is_read(monkeypatch):
    monkeypatch.setattr(history, "_MOST_BYTES", 100_000)
    log, rave, kept = random_log(0, 1000), new_rave(6), History(4)
    merge(rave, log)
    effect_scores([log], rave)  # compiles
    tracemalloc.start()
    try:
        for number in range(199):
            kept.add(number % 4, Log.joined([log]))
            merge(rave, log)
        effect_scores(kept, rave)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(map(len, kept)) == 199 * 1000
    assert peak < 199 * log.nbytes / 10


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(history.pickle, "dump", full)
    with pytest.raises(RunError, match=r"No space left.*TMPDIR"):
        History(1).add(0, random_log(0, 5).packed())


@pytest.mark.parametrize("seed", range(8))
def test_the_path_is_that_of_plain_counting(seed):
    logs, path = [random_log(2 * seed + part, 40, n_units=4) for part in range(2)], []
    walks = [
        units[:depth].tolist() + [None] * int(stopped)
        for log in logs
        for units, depth, stopped in zip(log.subsets, log.depths, log.stopped, strict=True)
    ]
    while actions := [w[len(path)] for w in walks if len(w) > len(path) and set(w[: len(path)]) == set(path)]:
        if (action := max(actions, key=actions.count)) is None:
            break
        path.append(action)
    assert most_visited_path(logs) == path
