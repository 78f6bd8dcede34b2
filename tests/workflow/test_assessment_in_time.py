"""An assessment under --max-time. The clock is a fake, which only the steps named in a test move."""

import time

import numpy as np
import pandas as pd
import pytest

from featsift.assessment.testing import SplitTest
from tests.report.commands import featsift

SELECT = "select t.csv --target y --model linear --strategy forward --n-features 1 --jobs 1 --out run"


@pytest.fixture
def now(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcy"))
    frame.y += 2 * frame.b
    frame.to_csv("t.csv", index=False)
    frame[:20].to_csv("other.csv", index=False)
    now = [0.0]
    monkeypatch.setattr("featsift.cli.selecting.report_page", lambda _: "")  # tested elsewhere, and slow
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def slow_fits(monkeypatch, now, seconds):
    add = SplitTest._add

    def slowly(test, model, deadline):
        tested = add(test, model, deadline)
        now[0] += seconds * (model != "featureless")
        return tested

    monkeypatch.setattr(SplitTest, "_add", slowly)


@pytest.mark.parametrize(
    ("how", "seconds", "n_folds", "said"),
    [
        ("--assess", 15, 5, "the score with all features"),
        ("--assess", 40, 3, "2 of the 5 outer folds"),
        ("--assess --permutations 2", 9, 5, "1 of the 2 shufflings"),
        ("--holdout other.csv", 101, 1, "the score with all features"),
    ],
)
def test_the_baselines_go_first_and_a_resume_makes_up_for_it(monkeypatch, now, how, seconds, n_folds, said):
    slow_fits(monkeypatch, now, seconds)
    found = featsift(f"{SELECT} {how} --max-time 100 --json")
    assert now[0] <= 100 + seconds
    assert (len(found["fold_scores"]), found["baseline_score"]) == (n_folds, None)
    assert said in found["cut_short"] in found["notes"]
    again = featsift("resume run --max-time 1d --json")
    assert again["fold_scores"][:n_folds] == found["fold_scores"]
    assert again["cut_short"] is None
    assert again["baseline_score"] > 0.5


@pytest.mark.parametrize("how", ["--assess", "--holdout other.csv"])
def test_with_no_time_left_there_is_an_answer_and_no_held_out_score(monkeypatch, now, how):
    def use_it_all(result, *_):
        now[0] += 200
        return result

    monkeypatch.setattr("featsift.workflow.searcher.described", use_it_all)
    text = " ".join(featsift(f"{SELECT} {how} --max-time 100").split())
    assert text.startswith("Selected 1 of 3 features")
    assert "The time ran out before there was a held-out score" in text
    assert "For a score to quote, resume the run" in text
