"""`--fdr` and `--all-relevant` from the command line, and what is said of their lists."""

import numpy as np
import pandas as pd
import pytest

from featsift import load_run
from featsift.report import methods
from tests.report.commands import featsift
from tests.report.test_findings import said


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("g").assign(age=rng.normal(size=150))
    X["twin"] = X.g1 + 0.01 * rng.normal(size=150)
    risk = X.g1 + X.g2 + 0.5 * rng.normal(size=150)
    X.assign(y=np.where(risk.rank() > 100, "ill", "well")).to_csv("t.csv", index=False)


def test_fdr_shows_clusters_and_says_only_what_it_did():
    found = featsift(
        "select t.csv --target y --model logistic --fdr 0.05 --assess --outer-cv 2 --out run --json"
    )
    assert [one[0] for one in found["clusters"]] == found["selected"]
    assert sorted(map(sorted, found["clusters"])) == [["g1", "twin"], ["g2"]]
    assert found["stability"] == 1
    result = load_run("run")._result()
    text, page = said(result)
    assert "g1 or twin" in text or "twin or g1" in text
    assert "at least one of them is needed" in page
    assert "Odds ratio per SD, penalised" in page
    paragraph = methods.paragraph(result)
    for phrase in (
        "50 'ill', 100 'well'",
        "probit",
        "A cluster is false if",
        "chains",
        "Spector",
        "had no part in the selection",
    ):
        assert phrase in paragraph
    assert "included" not in paragraph
    assert "adjusted" not in paragraph


def test_all_relevant_lists_both_twins():
    found = featsift("select t.csv --target y --model logistic --all-relevant --include age --out run --json")
    assert {"age", "g1", "g2", "twin"} <= set(found["selected"])
    assert found["selected"][1:] == [name for name in found["ranking"][1:] if found["q_values"][name] <= 0.1]
    result = load_run("run")._result()
    assert "related to the target, at a false discovery rate of 0.1" in said(result)[0]
    assert (
        "(Smyth, 2004) with a correction for skew, adjusted for the included features"
        in methods.paragraph(result)
    )
    assert featsift("resume run --json")["selected"] == found["selected"]


def test_an_unpenalised_fit_is_not_called_penalised():
    featsift(
        "select t.csv --target y --model logistic --set model.C=inf --strategy forward --n-features 1 --out run"
    )
    assert not load_run("run")._result().coefficients.penalised
