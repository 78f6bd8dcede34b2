"""The curve, the expected score, the signal, and what is said of them."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score

from benchmarks import cohorts
from featsift import FeatureSearch, Ranker, load_run, report
from featsift.events import Progress
from featsift.report.terminal import summary
from featsift.report.words import gain_or_loss
from featsift.workflow.auto import tasks
from featsift.workflow.stored_run import _got_less_far
from tests.cli.commands import as_json, output

WEIGHTS = 0.75 ** np.arange(30)


def table(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 30))).add_prefix("c")
    return X, X.to_numpy() @ WEIGHTS + 0.5 * rng.normal(size=n_rows)


@cache
def fitted(**options):
    return FeatureSearch(Ridge(), cv=KFold(5), refit=True, **options).fit(*table())


def test_the_curve_runs_to_all_columns_and_there_is_cross_val_score():
    curve = fitted().curve_.to_pydict()
    assert list(curve) == ["size", "score", "low", "high"]
    assert curve["size"] == sorted({*curve["size"], 1, 30, fitted().get_support().sum()})
    assert curve["score"][-1] == pytest.approx(cross_val_score(Ridge(), *table(), cv=KFold(5)).mean())
    assert (np.array(curve["low"]) < curve["score"]).all()
    assert (np.array(curve["high"]) > curve["score"]).all()


def test_the_expected_score_is_that_of_new_rows():
    assert fitted().expected_score_ == pytest.approx(fitted().score(*table(20_000, 1)), abs=0.03)


def test_no_test_row_has_a_part_in_its_folds_proposal(monkeypatch):
    seen, run = [], tasks.Propose.run

    def recorded(self, context):
        found = run(self, context)
        seen[-1][self] = found[0].tolist()
        return found

    monkeypatch.setattr(tasks.Propose, "run", recorded)
    X, y = table(100)
    for target in (y, np.append(y[:20][::-1] * 3, y[20:])):
        seen.append({})
        FeatureSearch(cv=KFold(5)).fit(X, target)
    assert {one.proposer for one in seen[0] if one.fold == 0} == {"elastic net", "stepwise", "trees"}
    assert all(seen[0][one] == seen[1][one] for one in seen[0] if one.fold == 0)
    assert all(seen[0][one] != seen[1][one] for one in seen[0] if one.fold is None)


@pytest.mark.parametrize("size", [1, 13, 25, 30])
def test_with_size_takes_any_size_also_from_a_pickle(size):
    search = fitted()
    other = search.with_size(size)
    assert other.get_support().tolist() == (search.ranking_ <= size).tolist()
    assert other.estimator_.n_features_in_ == size
    assert other.expected_score_ == pytest.approx(other.score(*table(20_000, 1)), abs=0.07)
    assert (
        pickle.loads(pickle.dumps(search)).with_size(size).get_support().tolist()
        == other.get_support().tolist()
    )
    assert "Expected score" in summary(other._result())
    assert 'id="curve"' in report.to_html(other)


def test_with_size_counts_groups_and_included_columns_and_refuses_too_many():
    groups = [["c1", "c2", "c3"], ["c28", "c29"]]
    search = FeatureSearch("ridge", include=["c20"], feature_groups=groups).fit(*table())
    assert search.curve_["size"].to_pylist()[:: len(search.curve_) - 1] == [1, 27]
    assert search.with_size(3).get_feature_names_out().tolist() == ["c0", "c1", "c2", "c3", "c20"]
    assert search.with_size(27).get_support().all()
    with pytest.raises(ValueError, match="1 to 27"):
        search.with_size(28)


def test_a_brought_model_has_a_penalty_that_suits_the_size():
    cohort = cohorts.markers(np.random.default_rng(0), width=200)
    search = FeatureSearch(refit=True).fit(cohort.X, cohort.y)
    assert pytest.approx(2 / search.get_support().sum()) == search.estimator_[-1].C
    assert pytest.approx(0.05) == search.with_size(40).estimator_[-1].C
    assert FeatureSearch("logistic", refit=True).fit(cohort.X, cohort.y).estimator_[-1].C == 1


def test_there_is_no_curve_where_nothing_was_cross_fitted():
    X, y = table()
    trees = ExtraTreesRegressor(5)
    for search in (
        FeatureSearch("ridge", "forward"),
        FeatureSearch("ridge", fdr=0.1),
        FeatureSearch(trees, n_features=3),
    ):
        search.fit(X, y)
        assert (search.curve_, search.expected_score_) == (None, None)
    assert search.signal_ is True
    assert FeatureSearch(trees, n_features=3).fit(X, y[::-1]).signal_ is False
    assert FeatureSearch(trees, n_features=2).fit(X, np.sign(X.c3 * X.c7)).signal_ is True


def test_stages_that_saw_the_target_leave_nothing_held_out():
    X, y = table()
    with pytest.warns(UserWarning, match="no rows were held out"):
        search = FeatureSearch("ridge", stages=Ranker(k=5)).fit(X, y[::-1])
    assert (search.curve_, search.expected_score_, search.signal_) == (None, None, None)
    blind = FeatureSearch("ridge", stages=Ranker("variance", k=20)).fit(X, y)
    assert (blind.curve_["size"][-1].as_py(), blind.signal_) == (20, True)


@pytest.mark.parametrize("tolerance", [0.1, 0.02])
def test_a_tolerance_holds_on_new_rows_with_few_columns(tolerance):
    (X, y), new = table(3000), table(20_000, 1)
    search = FeatureSearch(Ridge(), tolerance=tolerance, refit=True).fit(X, y)
    lost = 1 - np.cumsum(WEIGHTS**2) / (WEIGHTS @ WEIGHTS)
    needed = 1 + np.argmax(lost * (WEIGHTS @ WEIGHTS) / (WEIGHTS @ WEIGHTS + 0.25) <= tolerance)
    assert needed <= search.get_support().sum() <= needed + 1
    assert Ridge().fit(X, y).score(*new) - search.score(*new) <= tolerance


def test_on_noise_it_expects_chance_and_answers_with_one_guess():
    each = [FeatureSearch().fit(*cohorts.noise(np.random.default_rng(seed), 100)[:2]) for seed in range(8)]
    guesses = [one for one in each if one.signal_ is False]
    assert len(guesses) >= 7
    assert {one.get_support().sum() for one in guesses} == {1}
    assert np.mean([one.expected_score_ for one in each]) == pytest.approx(0.5, abs=0.05)
    text = summary(guesses[0]._result())
    assert "only a best guess" in text
    assert "*" not in text


def test_groups_do_not_pass_for_signal():
    for seed in range(3):
        cohort = cohorts.repeated(np.random.default_rng(seed), n=120, strength=0)
        assert FeatureSearch().fit(cohort.X[:, :500], cohort.y, groups=cohort.groups).signal_ is False


def test_time_and_weights_hold_in_the_cross_fit():
    (X, y), late = table(600), np.arange(600) >= 300
    changed = np.where(late, X.c5, -X.c5)
    search = FeatureSearch(Ridge(), cv=2).fit(X[:450], changed[:450], time=np.arange(450))
    assert search.expected_score_ < 0  # the past misleads
    search = FeatureSearch(Ridge()).fit(
        X, np.where(np.arange(600) % 2, y, X.c29), sample_weight=1 - np.arange(600) % 2
    )
    assert search.get_feature_names_out().tolist() == ["c29"]


def test_a_loss_is_called_a_loss_with_the_size_that_avoids_it():
    result = fitted(n_features=2)._result()
    enough = next(one for one in result.curve if one.score >= result.curve[-1].score)
    lost = result.curve[-1].score - result.curve_at(2)
    assert f"a loss of {lost:.4f} against all features. A size of {enough.size} avoids it." in " ".join(
        summary(result).split()
    )
    assert "a loss of" not in summary(result.with_size(enough.size))
    assert gain_or_loss(-0.01, (-0.03, 0.002)) == "loses 0.0100, 95% interval -0.0020 to 0.0300"
    assert gain_or_loss(0.01, None) == "gains +0.0100"


def test_best_first_does_not_open_with_a_column_that_adds_nothing():
    result = fitted()._result(explained=True)
    assert "Best first" in summary(result)
    assert "Best first" not in summary(result.but(contributions=result.contributions | {"c0": -0.001}))


def test_columns_with_evidence_of_their_own_are_marked():
    assert "c0*, c1*" in (text := summary(fitted(n_features=12)._result()))
    assert 3 <= text.split("\n\n")[0].count("*") - 1 <= 6


def test_a_run_that_is_cut_short_claims_nothing_and_resumes_to_the_whole_answer(tmp_path, monkeypatch):
    X, y = table()
    with monkeypatch.context() as patch:
        cut = []
        watching = {"callbacks": [lambda event: cut.append(getattr(event, "phase", None))]}
        patch.setattr(
            "featsift.engine.budget.Budget.over",
            lambda *_, **__: "max_time" if "Cross-fitting" in cut[-1:] else None,
        )
        search = FeatureSearch(Ridge(), cv=KFold(5), run_dir=tmp_path, max_time=600, **watching).fit(X, y)
    assert (search.stop_reason_, search.curve_, search.signal_) == ("max_time", None, None)
    assert search.get_support()[0]
    assert "the answer so far" in summary(search._result())
    search.set_params(max_time=None).fit(X, y)
    assert search.curve_ == fitted().curve_ == load_run(tmp_path).curve_
    monkeypatch.setattr(tasks.FitPrefixes, "run", None)  # all is in the journal
    assert search.fit(X, y).curve_ == fitted().curve_


def test_the_whole_answer_replaces_one_that_was_cut_short_however_many_subsets_that_scored():
    whole = fitted()._result().but(evaluations=1)
    cut = whole.but(evaluations=20, stop_reason="max_time", curve=None)
    assert _got_less_far(cut, whole)
    assert not _got_less_far(whole, cut)


class Picky(ExtraTreesRegressor):
    def fit(self, X, y):
        if "c0" in X and "c1" in X:
            raise ValueError("Not these two together.")
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_refuses_what_is_proposed_still_gets_an_answer(monkeypatch):
    monkeypatch.setattr("featsift.workflow.searcher.model_check", lambda _: None)
    X, y = table()
    search = FeatureSearch(Picky(3), n_features=2, cv=2).fit(X.iloc[:, :4], y)
    assert search.get_feature_names_out().tolist() == ["c0", "c2"]
    assert "forward search took over" in search._result().notes[0]


def test_the_command_leads_with_the_curve_and_applies_any_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table()
    X.assign(y=y).to_csv("t.csv", index=False)
    text = output("select t.csv --target y --model ridge --n-features 2 --assess --outer-cv 2 --out run")
    assert text.index("The curve") < text.index("Held-out score")
    assert "the selection loses" in text
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.index('id="curve"') < page.index('id="features"')
    assert 'class="card quote"' not in page
    found = as_json("resume run")
    assert found["curve"] == json.loads((tmp_path / "run" / "result.json").read_text())["curve"]
    assert found["expected_score"] <= found["curve"][1]["score"]
    output("apply run t.csv --n-features 27 --out some.csv")
    assert set(pd.read_csv("some.csv")) == set(found["ranking"][:27])


def test_progress_has_the_phase_and_the_time_left_of_the_whole_command(monkeypatch, capsys):
    from featsift.cli import progress

    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.showing_progress(n_searches=2) as display:
        for clock[0], done in ((0.0, 0), (20.0, 10)):
            display(Progress("Cross-fitting", done, 30, workers=1))
        for clock[0], done in ((60.0, 0), (80.0, 1)):
            display(Progress("Looking for substitutes", done, 4, "subsets"))
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Cross-fitting: 10 of 30, 0.5/s, 3 min left"
    assert lines[-1] == "Looking for substitutes: 1 of 4, 3 min left"
