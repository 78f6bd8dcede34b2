"""The general request: keyed work beside the data."""

import math
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from featsift import FeatureSearch
from featsift.data.ragged import Ragged
from featsift.engine import search as engine
from featsift.engine.budget import Budget
from featsift.engine.dispatch import Work
from featsift.scorers.protocol import Effort, Subsets
from featsift.store.journal import request_key
from featsift.strategies import FUSE, ForwardLeastSquares, NestedSubsets, SelectiveNaiveBayes
from featsift.strategies.fuse.descent import Rule
from featsift.strategies.fuse.log import Log
from featsift.strategies.fuse.rounds import Forest, Game, Round
from featsift.strategies.protocol import Batch, Compute, Problem, Verdict, WorkItem
from featsift.strategies.space import make_space
from tests.engine.items import FoldFit, RunningSum, by_coefficients, scripted
from tests.engine.rays import answer, table

X, y = table()


@dataclass(frozen=True)
class Echo(WorkItem):
    """Gives its number, after calling `effect` with it."""

    number: int
    effect: object = int

    def key(self):
        return f"call {self.number}"

    def run(self, context):
        self.effect(self.number)
        return np.array([self.number])


def fit(strategy, n_jobs=2, **settings):
    return FeatureSearch(Ridge(), strategy, cv=KFold(3), backend="threads", n_jobs=n_jobs, **settings).fit(
        X, y
    )


def asked(strategy, n_columns, *replies):
    search = strategy.search(Problem(make_space([f"x{j}" for j in range(n_columns)]), 7, 100))
    return [search.send(reply) for reply in (None, *replies)][-1].items[0]


def a_round(rule):
    return Round(Game(rule, 7, 5, 50, 0.5), 3, 500, 250, np.arange(6.0).reshape(2, 3))


@pytest.mark.parametrize(
    ("item", "released"),
    [
        (a_round(Rule(12, 12, q=0.9, b=0.6, c_e=1.0, c_l=math.inf)), "cdecd8241c5c289e509dfd93ffd1705c"),
        (a_round(Rule(30, 30, fixed_size=10)), "9925253115cc853ff9dcaa6d63184ed5"),
        (asked(ForwardLeastSquares(), 100), "bb3ffb265c6f87b2c7052f3e47ab44d7"),
        (asked(NestedSubsets(), 6), "2a9374a71aed58c127106aa56653d903"),
    ],
)
def test_items_have_the_keys_that_release_0_1_0_journalled(item, released):
    key = item.key()
    assert request_key(*([key] if isinstance(key, str) else key)).hex() == released


@pytest.mark.parametrize(
    ("item", "released"),
    [
        (
            a_round(Rule(500, 500, q=0.999, c_e=1e-5, c=100.0, continuous=True)),
            "e0b7bfd041039442fe22ca6fa7cf3051",
        ),
        (asked(SelectiveNaiveBayes(), 6), "9983297029079f8cea59f41b25b3f67d"),
        (
            asked(SelectiveNaiveBayes(starts=9, candidates=3), 6, [np.array([1, 0, 1, 0, 0, 1])]),
            "e2427af48344242cb3507ebfc6d4388d",
        ),
    ],
)
def test_a_corrected_method_is_not_answered_from_an_older_journal(item, released):
    key = item.key()
    assert request_key(*([key] if isinstance(key, str) else key)).hex() != released


@pytest.mark.parametrize(
    ("removes", "effort", "released"),
    [
        (False, None, "3752e093dc4afd8eb73cc2228e876b8d"),
        (True, Effort(2, 100), "c75fa600ee9405d3b3b1e5c5f698b1e3"),
    ],
)
def test_batches_have_the_keys_that_release_0_1_0_journalled(removes, effort, released):
    subsets = Subsets(np.int32([1, 4]), Ragged.of([[0], [2, 3]]), removes, 2, effort)
    assert Work(subsets, np.arange(2)).key.hex() == released


def test_every_setting_of_a_round_is_in_its_key():
    turn = a_round(Rule(12, 12))
    assert [name for name in (*Rule._fields, *vars(turn.game)) if f"{name}=" not in turn.key()[0]] == []


ARRAYS = hnp.arrays(st.sampled_from("?ilfd"), hnp.array_shapes(min_dims=0, min_side=0))


@given(ARRAYS | st.lists(ARRAYS, max_size=3).map(tuple))
def test_results_come_back_from_the_journal_as_they_were(result):
    def plainly(value):
        return (
            tuple(map(plainly, value))
            if isinstance(value, tuple)
            else [value.dtype, value.shape, value.tobytes()]
        )

    assert plainly(Echo(0).from_arrow(Echo(0).to_arrow(result))) == plainly(result)


def test_items_fit_the_users_model_on_the_searchs_folds_and_are_replayed(tmp_path, monkeypatch):
    replies = []
    strategy = by_coefficients([FoldFit(fold) for fold in range(3)], replies)
    assert fit(strategy, n_features=3, run_dir=tmp_path).get_support(indices=True).tolist() == [1, 4, 7]
    monkeypatch.setattr(FoldFit, "run", lambda *_: pytest.fail("work was done again"))
    fit(strategy, n_features=3, run_dir=tmp_path)
    assert len(replies) == 2
    for reply in replies:
        for (coef, rows), (train, _) in zip(reply, KFold(3).split(X), strict=True):
            np.testing.assert_array_equal(rows, train)
            np.testing.assert_allclose(coef, Ridge().fit(X.iloc[train], y.iloc[train]).coef_)


def test_items_run_side_by_side_once_each_and_reply_in_order():
    both, calls, replies = threading.Barrier(2), [], []

    def meet(number):
        calls.append(number)
        both.wait(timeout=60)

    def script(problem):
        replies.extend((yield Compute([Echo(number, meet) for number in [*range(20), 3]])))
        replies.extend((yield Compute([])))

    assert fit(scripted(script)).n_evals_ == 1
    assert np.concatenate(replies).tolist() == [*range(20), 3]
    assert sorted(calls) == list(range(20))


def test_an_item_begun_ahead_runs_meanwhile_and_is_not_run_again():
    begun, calls, replies = threading.Event(), [], []
    later = Echo(1, lambda number: (calls.append(number), begun.set()))

    def script(problem):
        yield Compute([Echo(0, lambda _: replies.append(begun.wait(60)))], ahead=[later])
        replies.extend((yield Compute([later])))

    fit(scripted(script))
    assert (replies, calls) == ([True, 1], [1])


def test_a_batch_may_come_between_an_item_begun_ahead_and_its_request():
    replies = []

    def script(problem):
        yield Compute([], ahead=[Echo(number) for number in range(9)])
        yield Batch.of([[1], [2]])
        replies.extend((yield Compute([Echo(8), Echo(0)])))

    assert fit(scripted(script)).get_support(indices=True).tolist() == [1]
    assert replies == [8, 0]


def test_many_requests_in_a_row_are_not_taken_for_a_search_that_finds_nothing_new():
    def script(problem):
        for number in range(60):
            yield Compute([Echo(number)])

    assert fit(scripted(script)).stop_reason_ == "finished"


def test_a_stop_comes_between_items_and_a_resume_does_only_the_rest(tmp_path, monkeypatch):
    calls, late = [], threading.Event()

    def effect(number):
        calls.append(number)
        if calls == list(range(6)):
            late.set()
            stopped.wait(60)

    def script(problem):
        yield Verdict(lambda: np.arange(12))
        try:
            yield Compute([Echo(number, effect) for number in range(40)])
        finally:
            late.clear()
            stopped.set()

    stopped = threading.Event()
    monkeypatch.setattr(Budget, "over", lambda *_, **__: "max_time" if late.is_set() else None)
    assert fit(scripted(script), n_jobs=1, run_dir=tmp_path).stop_reason_ == "max_time"
    assert calls == list(range(6))
    assert fit(scripted(script), n_jobs=1, run_dir=tmp_path).stop_reason_ == "finished"
    assert calls[6:] in (list(range(4, 40)), list(range(5, 40)))  # 4 may have ended unseen


def test_state_that_a_worker_lacks_is_restored():
    totals, restored = [0], []

    def restore(item):
        restored.append(item.number)
        return item.given(totals[-1])

    def script(problem):
        for number in range(1, 8):
            (total,) = yield Compute([RunningSum(number, loses=number % 3 == 0)], restore=restore)
            totals.append(int(total[0]))

    fit(scripted(script))
    assert (totals, restored) == ([0, 1, 3, 6, 10, 15, 21, 28], [4, 7])


def test_an_item_that_raises_or_returns_nothing_ends_the_search():
    with pytest.raises(ZeroDivisionError):
        fit(by_coefficients([Echo(0, lambda number: 1 / number)], []))
    with pytest.raises(TypeError, match=r"RunningSum\.run returned nothing"):
        fit(by_coefficients([RunningSum(5, loses=True)], []))


def test_fuse_rebuilds_its_trees_warms_up_uncounted_and_shows_its_best_reward(monkeypatch):
    def forgetful(forest, turn):
        forest._trees.clear()
        played.append((turn, log := play(forest, turn)))
        return log

    def progress(*fields):
        shown.append(one := make_progress(*fields))
        best_so_far.append(one.best_so_far())
        return one

    strategy, play, make_progress = FUSE(n_trees=3, round_length=100), Forest.play, engine.Status
    played, shown, best_so_far = [], [], []
    expected = fit(strategy, max_evals=950, n_features=3)
    monkeypatch.setattr(Forest, "play", forgetful)
    monkeypatch.setattr(engine, "Status", progress)
    search = fit(strategy, n_jobs=1, max_evals=950, n_features=3)
    assert (answer(search), search.n_evals_) == (answer(expected), 950)
    assert [turn.length for turn, _ in played if turn.tree < 0] == [1]
    assert sum(turn.history is not None for turn, _ in played) == 10 - 3
    last = max(place for place, one in enumerate(shown) if one.is_reward)
    log = Log.joined([log for turn, log in played if log and turn.tree >= 0])
    means = [log.rewards[[unit in subset for subset in log.subsets]].mean() for unit in range(12)]
    assert (shown[last].evaluations, shown[last].best) == (950, log.rewards.max())
    assert best_so_far[last].tolist() == sorted(np.argsort(means)[-3:])
