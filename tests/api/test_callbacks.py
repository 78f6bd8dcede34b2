"""What callbacks are told, and what they may do. Ray's part is in tests/engine/test_cluster.py."""

import dataclasses
import pickle
import threading

import pytest
from sklearn.base import clone

from featsift import FeatureSearch, Ranker
from featsift.errors import InputError
from featsift.events import End, NewBest, Phase, Progress
from featsift.strategies import FUSE
from tests.engine.rays import Plain, answer, table

X, y = table()
SEARCHES = {
    "auto": {},
    "forward": {"strategy": "forward", "n_features": 4},
    "genetic": {"strategy": "genetic", "max_evals": 200},
    "fuse": {"strategy": FUSE(round_length=50), "max_evals": 2000},
    "staged": {"strategy": "forward", "stages": Ranker("anova", k=8)},
}


def search(name, *callbacks, **more):
    return FeatureSearch("ridge", callbacks=callbacks, **SEARCHES[name] | more)


def told(name, **more):
    events = []
    return events, search(name, events.append, **more).fit(X, y)


@pytest.mark.parametrize("name", SEARCHES)
def test_events_are_frozen_come_on_the_drivers_thread_and_end_with_the_answer(name):
    events, threads = [], set()
    fitted = search(name, events.append, lambda _: threads.add(threading.get_ident()), n_jobs=2).fit(X, y)
    assert {*map(type, events)} == {Phase, Progress, NewBest, End}
    assert threads == {threading.get_ident()}
    assert [one for one in events if isinstance(one, End)] == events[-1:]
    assert events[-1].search is fitted
    assert (set(events[-1].features), events[-1].score) == (
        set(fitted.get_feature_names_out()),
        fitted.score_,
    )
    assert [one for one in events if isinstance(one, NewBest)] == [
        one for one in told(name, n_jobs=1)[0] if isinstance(one, NewBest)
    ]
    for one in events:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(one, dataclasses.fields(one)[0].name, None)


def test_the_new_bests_of_a_forward_search_are_its_front_while_that_rises():
    events, fitted = told("forward", n_features=3)
    front = [NewBest(tuple(one["features"]), one["score"]) for one in fitted.front_.to_pylist()]
    assert [one for one in events if isinstance(one, NewBest)] == front


def test_the_defaults_last_new_best_is_its_answer_with_the_curves_score():
    events, fitted = told("auto")
    last = [one for one in events if isinstance(one, NewBest)][-1]
    assert last.features == ("x1", "x4", "x7")
    assert {"size": 3, "score": last.score} in fitted.curve_.select(["size", "score"]).to_pylist()


@pytest.mark.parametrize("kind", [Phase, Progress, NewBest])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_stopped_search_has_an_answer_and_a_model_and_resumes_to_the_unbroken_one(name, kind, tmp_path):
    stopped = search(name, lambda event: isinstance(event, kind), run_dir=tmp_path, refit=True).fit(X, y)
    assert stopped.stop_reason_ == "interrupted"
    assert stopped.score(X, y) > 0.2
    assert answer(search(name, run_dir=tmp_path).fit(X, y)) == answer(search(name).fit(X, y))


def test_a_stop_keeps_the_best_so_far_and_saves_the_rest():
    def enough(event):
        return isinstance(event, NewBest) and len(event.features) == 2

    stopped = FeatureSearch(Plain(), "forward", callbacks=enough).fit(X, y)
    assert (stopped.get_feature_names_out().tolist(), stopped.n_evals_) == (["x1", "x4"], 12 + 11)


def test_only_true_stops():
    assert search("forward", lambda _: 17, lambda _: "done").fit(X, y).stop_reason_ == "finished"


@pytest.mark.parametrize("name", ["auto", "forward"])
def test_one_that_raises_loses_nothing_and_others_are_still_told(name):
    events = []
    with pytest.warns(UserWarning, match="callback <lambda> failed.*division by zero") as caught:
        fitted = search(name, lambda _: 1 / 0, events.append).fit(X, y)
    assert len(caught) == 1
    assert isinstance(events[-1], End)
    assert answer(fitted) == answer(search(name).fit(X, y))


def test_a_clone_shares_them_and_a_fitted_pickle_has_none():
    events = []
    fitted = clone(search("forward", lambda event: events.append(event))).fit(X, y)
    assert events
    assert pickle.loads(pickle.dumps(fitted)).callbacks is None


@pytest.mark.parametrize("given", ["mlflow", [3], [dict]])
def test_what_cannot_be_called_is_refused(given):
    with pytest.raises(InputError, match="list of functions"):
        FeatureSearch(callbacks=given).fit(X, y)
