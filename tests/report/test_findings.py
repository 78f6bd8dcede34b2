"""What the summary and the page say of a result, and what they keep from saying."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from featsift import FeatureSearch, assess, report
from featsift.errors import InputError
from featsift.report import methods, plots
from featsift.report.page import report_page, search_fragment
from featsift.report.terminal import summary
from featsift.store.result import Difference
from tests.report.commands import featsift

OPTIONS = {"backend": "threads", "n_jobs": 1, "cv": 3}


def text_of(page):
    page = re.sub(r"<(svg|style|title).*?</\1>", "", page, flags=re.S).replace("</td>", " ")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def said(result):
    return " ".join(summary(result).split()), text_of(report_page(result))


def changed(thing, **fields):
    return thing.model_copy(update=fields)


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 8)), columns=["age", "up", "down", *"abcde"])
    return X, np.where(X.up - X.down + 0.5 * rng.normal(size=120) > 0, "<i>ill", "<b>well")


@pytest.fixture(scope="module")
def result(cohort):
    options = {"include": ["age"], "costs": {"up": 2, "down": 3, "a": 50}, "max_cost": 7.5, **OPTIONS}
    search, groups = FeatureSearch("logistic", "forward", n_features=3, **options), np.arange(120) // 2
    held_out = assess(search, *cohort, groups=groups)
    return search.fit(*cohort, groups=groups)._result(explained=True).with_held_out(held_out)


def test_intervals_costs_and_directions(result):
    (low, high), gain = result.held_out.interval, result.held_out.differences["forced"]
    text, page = said(changed(result, model_reason="the rows are few", rows_searched=100))
    for shown in (text, page):
        assert f"95% interval {low:.4f} to {high:.4f}" in shown
        assert f"gains +{gain.value:.4f}, 95% interval +{gain.interval[0]:.4f}" in shown
        assert "The cost is 5, of at most 7.5." in shown
        assert "chosen automatically: the rows are few" in shown
        assert "a sample of 100 rows decided" in shown
        assert "chance of '<i>ill'" in shown
    assert re.search(r"up \+\d.*", text)
    assert re.search(r"down -\d", text)
    assert all(
        words in page for words in ("up raises", "down lowers", "ROC curve", "Calibration", "Odds ratio")
    )
    assert [5, result.chosen.score] in plots.sizes(result).axes[1].lines[1].get_xydata().tolist()
    assert not re.search("<i>|<b>well", report_page(result))


def test_the_methods_say_what_was_done_and_no_more(result):
    text = methods.paragraph(result)
    for words in (
        "8 features and 120 rows in 60 groups",
        "included 'age'",
        "logistic regression",
        "ROC AUC in 3-fold cross-validation with whole groups",
        "inside 5-fold cross-validation with whole groups",
        f"{result.held_out.score:.4f}",
        "Nadeau and Bengio",
    ):
        assert words in text
    assert not re.search("shuffled|chance|drift|a sample|earlier rows|weighted", text)
    bare = methods.paragraph(changed(result, held_out=None, stop_reason="max_time"))
    assert "not assessed" in bare
    assert "used its time before it had ended" in bare
    assert "interval" not in bare


def test_warnings_and_then_the_lack_of_signal_come_first(result):
    doubted = changed(result, signal=False, warnings=["Patients <b>repeat."], substitutes={"up": ["twin"]})
    for shown in (*said(doubted), text_of(search_fragment(doubted))):
        assert re.match(
            r"(Warning )?Patients <b>repeat. (Warning )?No signal was found beyond the incl", shown
        )
        assert "twin" not in shown


@pytest.mark.parametrize(
    ("signal", "least_gain", "advises"), [(True, 0.1, True), (False, 0.1, False), (None, -0.1, False)]
)
def test_columns_are_recommended_only_where_the_evidence_supports_it(result, signal, least_gain, advises):
    gain = Difference(value=0.2, interval=(least_gain, 0.4))
    shares = {"age": 1.0, "up": 0.8, "down": 0.2}
    held_out = changed(
        result.held_out, group_stability=0.2, group_frequencies=shares, differences={"forced": gain}
    )
    text = " ".join(summary(changed(result, signal=signal, held_out=held_out)).split())
    assert ("trust mainly those that most of them chose: 'up'." in text) == advises
    assert ("do not rely on this list" in text) != advises


@pytest.mark.parametrize("spare", [0, 1])
def test_more_columns_are_advised_only_if_there_are_any(result, spare):
    held_out = changed(result.held_out, baseline_score=result.held_out.score + 0.01)
    text = " ".join(summary(changed(result, held_out=held_out, n_units=result.size + spare)).split())
    assert ("ask for more" in text) == bool(spare)


def test_an_empty_answer_is_no_error(cohort):
    X, y = cohort[0], np.random.default_rng(1).permutation(cohort[1])
    search = FeatureSearch("logistic", fdr=0.1, **OPTIONS).fit(X, y)
    held_out = assess(search, X, y, cv=2)
    assert (held_out.sizes, held_out.score, held_out.interval) == ([0, 0], 0.5, (0.5, 0.5))
    assert len(held_out.predictions) == 120
    for shown in said(search._result(explained=True).with_held_out(held_out)):
        assert "No feature passed a false discovery rate of 0.1." in shown
        assert "tability:" not in shown
    assert "0.5000" in held_out._repr_html_()
    assert "No feature passed" in search._repr_html_()
    assert not report.plot_features(search, held_out).axes[0].patches
    assert len(report.plot_predictions(search, held_out).axes) == 2
    with pytest.raises(InputError, match="no held-out predictions"):
        report.plot_predictions(search)


def test_a_search_without_evaluations_does_not_count_them(result):
    assert "ran to its end: 3 subsets in" in said(changed(result, evaluations=3))[0]
    assert "ran to its end in" in said(changed(result, evaluations=0))[0]


def test_q_values_are_shown(result):
    text, page = said(changed(result, size_rule="fdr", fdr=0.2, q_values={"up": 0.013, "down": 0.15, "a": 1}))
    assert "those that pass a false discovery rate of 0.2" in text
    assert "up (q=0.013)" in text
    assert re.search(r"down \S+ \d+% 0.15 ", page)


@pytest.mark.parametrize("how", ["", "--assess --outer-cv 3", "--holdout-from 2024-10"])
def test_a_panel_has_its_score_by_period_and_its_drifting_column(tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    rng, month = np.random.default_rng(0), np.tile(np.arange(1, 13), 120)
    frame = pd.DataFrame(rng.normal(size=(1440, 3)), columns=["steady", "moving", "other"])
    frame = frame.assign(moving=frame.moving + month / 4, customer=np.arange(1440) // 12)
    frame["y"] = frame.steady + frame.moving + rng.normal(size=1440) * np.where(month > 9, 3, 0.3)
    frame.assign(month=[f"2024-{one:02}-01" for one in month]).to_csv("t.csv", index=False)
    table = "t.csv --target y --time month --group customer"
    text = featsift(f"select {table} --model linear --strategy forward --n-features 2 --cv 3 {how} --out run")
    assert "The distribution of 'moving' drifts" in text
    page = text_of((tmp_path / "run/report.html").read_text(encoding="utf-8"))
    assert "moving drifts" in page
    assert "steady drifts" not in page
    scores = [float(one) for one in re.findall(r"^  2024-\S+.* (\S+)$", text, re.M)]
    assert len(scores) == 3
    assert scores[-1] < 0.4
    assert (scores[0] > 0.9) == ("holdout" not in how)
    assert ("Held-out score by period" in text) == bool(how)
