"""Ranking, counts, offsets and gaps from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import mean_poisson_deviance

from featsift import load_run
from tests.report.commands import featsift
from tests.workflow.objectives.tables import LIBRARIES, claims, queries

POISSON = "--target n --model lightgbm --set model.objective=poisson --set model.n_estimators=20 --cv 2 --n-features 1"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_claims(name, seed=0):
    X, y, offset = claims(seed=seed)
    table = X.assign(n=y.clip(max=20), log_years=offset, day=np.arange(800) // 4)
    table.to_parquet(name)
    return table


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_named_booster_ranks_an_svmlight_file(library):
    X, y, query = queries()
    dump_svmlight_file(X, y, "t.svm", query_id=query, zero_based=False)
    words = (
        f"--task ranking --group qid --model {library} --set model.n_estimators=15 --scoring ndcg@3 --cv 2"
    )
    found = featsift(f"select t.svm {words} --n-features 2 --json")
    assert (sorted(found["selected"]), found["task"], found["scoring"]) == (["x4", "x5"], "ranking", "ndcg@3")


def test_the_report_of_a_ranking_has_ndcg_by_rank():
    for seed, name in enumerate(["t.csv", "new.csv"]):
        X, y, query = queries(seed=seed)
        X.assign(grade=y, query=query + seed).to_csv(name, index=False)
    featsift(
        "select t.csv --target grade --task ranking --group query --holdout new.csv --max-rows 450 --out run"
    )
    page = Path("run/report.html").read_text()
    assert "NDCG by rank" in page
    assert "NDCG@10" in page
    assert set(load_run("run").get_feature_names_out()) == {"d", "e"}


def test_case_84_counts_are_a_regression_for_poissons_objective():
    write_claims("t.parquet")
    found = featsift(f"select t.parquet {POISSON} --exclude log_years --json")
    assert (found["task"], found["scoring"], found["selected"]) == (
        "regression",
        "neg_mean_poisson_deviance",
        ["a"],
    )


def test_an_offset_reaches_the_holdout_the_report_and_predict():
    _, new = write_claims("t.parquet"), write_claims("new.parquet", 1)
    found = featsift(
        f"select t.parquet {POISSON} --offset log_years --holdout new.parquet --refit --out run --json"
    )
    featsift("predict run new.parquet --out scores.csv")
    assert found["selected"] == ["d"]
    assert -found["held_out_score"] == pytest.approx(
        mean_poisson_deviance(new.n, pd.read_csv("scores.csv").prediction)
    )
    page = Path("run/report.html").read_text()
    assert "Observed against expected" in page
    assert "included an offset" in page


def test_a_gap_lies_before_the_held_out_rows_and_each_fold():
    write_claims("t.parquet")
    found = featsift(
        "select t.parquet --target d --model ridge --time day --gap 10 --holdout-from 150 --out run --json"
    )
    assert found["rows"] == 4 * 140
    assert "a gap of 10 times" in Path("run/report.html").read_text()
