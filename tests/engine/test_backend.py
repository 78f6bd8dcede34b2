"""Choosing the back end. Nothing here starts Ray."""

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from featsift import FeatureSearch
from featsift.engine.backends import backend
from featsift.engine.backends.backend import Backend
from featsift.errors import InputError
from tests.engine.rays import table


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(backend.joblib, "cpu_count", lambda: 2)


def would_pay(*times, **settings):
    with Backend(**settings) as chosen:
        return chosen.ray_would_pay(*times)


def test_only_a_long_search_with_a_model_that_holds_the_gil_moves_to_ray():
    assert would_pay(10.0, 5.0, 600.0)
    assert not would_pay(10.0, 5.0, 10.0), "nearly done"
    assert not would_pay(1.0, 0.5, 600.0), "too early to tell"
    assert not would_pay(10.0, 9.5, 600.0), "threads scale"
    assert not would_pay(10.0, 0.2, 600.0), "it sleeps"
    assert not would_pay(10.0, 5.0, 600.0, backend="threads")
    assert not would_pay(10.0, 5.0, 600.0, n_jobs=1)


def test_a_search_inside_a_parallel_loop_stays_on_threads(monkeypatch):
    with ThreadPoolExecutor(1) as loop:
        assert not loop.submit(would_pay, 10.0, 5.0, 600.0).result()
    monkeypatch.setattr(backend.multiprocessing, "parent_process", object)
    assert not would_pay(10.0, 5.0, 600.0)


def test_a_model_that_cannot_be_pickled_stays_on_threads():
    with Backend() as chosen:
        chosen.move_to_ray((threading.Lock(),))
        assert chosen.pool.name == "threads"


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "Cannot join.*refused"), ("head", "HOST:PORT"), ("http://127.0.0.1:{}", "dashboard")],
)
def test_a_wrong_address_gets_one_message_and_leaves_the_folder_free(address, message, tmp_path, capfd):
    search = FeatureSearch("ridge", "forward", run_dir=tmp_path)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=message):
            search.set_params(address=address.format(unused.getsockname()[1])).fit(*table())
    assert capfd.readouterr() == ("", "")
    assert not (tmp_path / "run.json").exists()


def test_without_ray_it_works_on_threads_and_says_what_needs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with Backend(n_jobs=2) as backend:
        assert backend.pool.name == "threads"
        assert not backend.ray_would_pay(1e3, 500, 1e6)
    for needing in ({"backend": "ray"}, {"address": "auto"}, {"eval_timeout": 5}):
        with pytest.raises(InputError, match="Ray is not installed"):
            FeatureSearch(**needing).fit([[0.0]] * 30, range(30))
