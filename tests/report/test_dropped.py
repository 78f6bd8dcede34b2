"""Each column that is not selected has one reason, and near copies count as one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featsift import FeatureSearch, assess, report
from featsift.assessment.summary import stability
from featsift.data.correlation import leaders
from featsift.data.dataset import make_dataset
from featsift.events import NewBest
from featsift.report.dropped import why_dropped
from tests.report.commands import featsift


def table(n_rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=["a", "b", "dear", "noise", "unwanted"])
    X["twin"] = -X.a + 0.2 * rng.normal(size=n_rows)
    return X, 2 * X.a + X.b + X.dear + rng.normal(size=n_rows) / 3


@pytest.mark.parametrize("strategy", ["auto", "forward"])
def test_each_reason(strategy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table()
    X.assign(y=y, same=1).to_csv("t.csv", index=False)
    Path("costs.csv").write_text("column,cost\ndear,9\na,1\n")
    options = f"--model ridge --strategy {strategy} --exclude unwanted --costs costs.csv --max-cost 5"
    found = featsift(f"select t.csv --target y {options} --out run --json")
    assert found["selected"] == ["a", "b"]
    assert found["dropped"] == {
        "twin": {"reason": "repeats", "column": "a"},
        "noise": {"reason": "adds too little"},
        "dear": {"reason": "too dear"},
        "unwanted": {"reason": "set aside", "why": "excluded"},
        "same": {"reason": "set aside", "why": "constant"},
    }
    page = Path("run/report.html").read_text()
    assert all(
        words in page for words in ('Repeats <span class="name">a</span>', "Too dear", "Set aside: constant")
    )


def test_a_search_that_was_cut_short_does_not_say_that_a_column_adds_too_little():
    stopping = {"callbacks": [lambda event: isinstance(event, NewBest)], "exclude": ["unwanted"]}
    search = FeatureSearch("ridge", "forward", **stopping).fit(*table())
    assert {name: why.reason for name, why in why_dropped(search._result(explained=True)).items()} == {
        **dict.fromkeys(["b", "dear", "noise"], "not reached in time"),
        "twin": "repeats",
        "unwanted": "set aside",
    }


def test_stability_is_also_counted_by_group():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(150, 2))
    X = np.hstack(
        [np.repeat(causes, 6, axis=1) + 0.05 * rng.normal(size=(150, 12)), rng.normal(size=(150, 8))]
    )
    y = causes.sum(axis=1) + rng.normal(size=150)
    search = FeatureSearch("ridge", "forward", n_features=2)
    held = assess(search, X, y)
    assert held.stability < held.group_stability == stability([["first", "second"]] * 5, 10)
    assert set(held.group_frequencies.values()) == {1.0}
    page = report.to_html(search.fit(X, y), held)
    assert "near copies count as one" in page
    assert page.count('<td class="number">100%</td>') == 2


def test_a_chain_of_near_copies_is_not_one_group():
    angles, rng = np.array([0, 0.35, 0.7, 1.05]), np.random.default_rng(0)
    X = rng.normal(size=(2000, 2)) @ [np.cos(angles), np.sin(angles)]
    assert leaders(make_dataset(X, X[:, 0]), np.array([0, 1, 2, 3])).tolist() == [0, 0, 2, 2]


def test_no_plot_has_a_single_dot():
    X, y = table()
    page = report.to_html(FeatureSearch("ridge", "forward", n_features=1).fit(X, y))
    assert page.count("<svg") == 1  # the stages
