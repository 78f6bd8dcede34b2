"""Under racing, the boosting surrogate proposes and the user's model decides."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBRegressor

from featsift import FeatureSearch, load_run
from featsift.engine.confirming import spread
from featsift.report.page import report_page
from featsift.report.terminal import summary
from featsift.scorers.boosting.scorer import Surrogate
from featsift.strategies import FUSE, NSGA2, Backward, Genetic
from featsift.workflow import searcher
from tests.api.tables import chosen, subsets
from tests.cli.commands import as_json
from tests.engine.rays import answer
from tests.scorers.boosting.tables import mixed

X, Y = mixed(900, 16)
NUMBERS = X.assign(x3=X["x3"].cat.codes % 3)
SMALL = {"n_estimators": 12, "learning_rate": 0.4, "num_leaves": 8, "verbose": -1}
MODEL = LGBMRegressor(**SMALL)


def raced(strategy="forward", model=MODEL, table=X, y=Y, **options):
    options = {"n_features": 4, "racing": True, "cv": 3, "backend": "threads", "n_jobs": 1} | options
    return FeatureSearch(model, strategy, **options).fit(table, y)


def steering(search):
    return search._selection.result.surrogate


@pytest.fixture
def fits(monkeypatch):
    """The columns of each of LightGBM's fits."""
    seen, fit = [], LGBMRegressor.fit
    monkeypatch.setattr(
        LGBMRegressor, "fit", lambda model, X, y: (seen.append(list(X.columns)), fit(model, X, y))[1]
    )
    return seen


def by_the_model(points):
    return [
        cross_val_score(MODEL, X.iloc[:, columns], Y, cv=3).tolist()
        for columns in points["indices"].to_pylist()
    ]


@pytest.mark.parametrize(
    "strategy",
    [
        "forward",
        "backward",
        Backward(step=0.3),
        "floating",
        "hill-climbing",
        Genetic(generations=10),
        NSGA2(generations=10, population=40),
        FUSE(reward="model"),
    ],
    ids=str,
)
def test_every_wrapper_strategy_finds_the_planted_columns_with_a_few_fits_of_the_model(strategy, fits):
    search = raced(strategy)
    assert chosen(search) == [0, 1, 2, 3]
    assert len(fits) <= 20
    assert len(search.archive_) == steering(search).confirmed == 2
    assert steering(search).evaluations >= search.n_evals_ > 40
    assert steering(search).agreement > 0.9


def test_every_score_is_the_models_and_other_sizes_are_scored_on_demand(fits, capsys):
    search = raced(verbose=1)
    assert min(map(len, fits)) > 2
    assert search.archive_["fold_scores"].to_pylist() == by_the_model(search.archive_)
    assert search.score_ == max(search.archive_["score"].to_pylist())
    assert search.front_["size"].to_pylist() == [1, 2, 3, 4]
    assert search.front_["fold_scores"].to_pylist() == by_the_model(search.front_)
    assert chosen(search.with_size(2)) == [0, 1]
    assert search.ranking_[:2].tolist() == [1, 2]
    assert not re.search(r"-0\.\d", capsys.readouterr().err)  # the surrogate's scores are negative
    assert all(score > 0 for *_, score in search._selection.result.history)
    assert chosen(pickle.loads(pickle.dumps(search)).with_size(2)) == [0, 1]


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(n_estimators=10, max_depth=3),
        CatBoostRegressor(iterations=15, depth=3, learning_rate=0.5),
        HistGradientBoostingRegressor(max_iter=6, learning_rate=0.5, max_leaf_nodes=8),
        ExtraTreesRegressor(8, min_samples_leaf=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_it_stands_in_for_any_tree_ensemble(model):
    search = raced(model=model, table=NUMBERS)
    assert chosen(search) == [0, 1, 2, 3]
    assert not steering(search).searched_again


def test_classes_groups_weights_and_constraints_on_the_answer_hold():
    search = FeatureSearch(
        LGBMClassifier(**SMALL),
        "forward",
        racing=True,
        n_features=4,
        cv=3,
        scoring="balanced_accuracy",
        n_jobs=1,
        include=["x9"],
        exclude=["x2"],
        feature_groups=[["x0", "x8"]],
        costs={"x3": 5},
        max_cost=4,
    )
    search.fit(
        X, pd.qcut(Y, 3, labels=False), groups=np.arange(900) // 3, sample_weight=1 + np.arange(900) % 2
    )
    assert {0, 1, 8, 9} < set(chosen(search))
    assert not {2, 3} & set(chosen(search))
    assert len(chosen(search)) == 5
    assert not steering(search).searched_again


def test_a_group_whose_columns_act_only_together_passes_the_screen():
    y = np.sign(X["x14"] * X["x15"]) + 0.3 * X.iloc[:, 4:14].sum(axis=1)
    assert chosen(raced(y=y, n_features=1, feature_groups=[["x14", "x15"]])) == [14, 15]


@pytest.mark.parametrize("rule", [{}, {"tolerance": 0.02}])
def test_without_a_size_the_models_scores_choose_it(rule):
    search = raced(n_features=None, **rule)
    assert chosen(search) == [0, 1, 2, 3]
    assert not steering(search).searched_again
    assert search.front_["size"].to_pylist()[:9] == list(range(1, 10))
    assert search.front_["fold_scores"].to_pylist() == by_the_model(search.front_)


def test_of_many_sizes_some_are_scored_and_all_just_below_the_answer():
    table, y = mixed(400, 60)
    search = raced("backward", table=table, y=y, n_features=None)
    sizes = search.front_["size"].to_pylist()
    assert len(sizes) < 40
    assert sizes[-1] == 60
    assert len(chosen(search)) - 1 in sizes
    for count in (1, 30, 31, 1000):
        assert len(set(found := spread(range(count)))) == min(count, 30)
        assert (found[0], found[-1]) == (0, count - 1)


def about_another_thing(model, rows, y):
    """A user's own metric, which the loss says nothing about."""
    return float(np.mean([int(name[1:]) for name in rows.columns]))


def test_where_they_agree_badly_the_model_searches_by_itself():
    search = raced(scoring=about_another_thing, n_features=2)
    assert chosen(search) == [14, 15]
    assert steering(search).searched_again
    assert steering(search).agreement < 0.6
    assert steering(search).compared == 24
    assert "too little, so the model searched again" in " ".join(summary(search._selection.result).split())
    assert search.front_["size"].to_pylist() == [1, 2]


def test_a_metric_that_is_mostly_noise_is_no_disagreement():
    y = np.random.default_rng(0).random(900) < 0.03 + 0.3 * (Y > 2.5)
    search = raced(model=LGBMClassifier(**SMALL, reg_lambda=10), y=y)
    assert 0 in chosen(search)
    assert not steering(search).searched_again


def test_a_step_that_hides_the_signal_from_the_model_is_one():
    def without_signal(rows):
        return rows.assign(**dict.fromkeys({"x0", "x1"} & {*rows.columns}, 0.0))

    search = raced(model=make_pipeline(FunctionTransformer(without_signal), MODEL), n_features=2)
    assert chosen(search) == [2, 3]


def test_the_model_searches_by_itself_if_it_fails_on_all_that_the_surrogate_proposes():
    def refuses_x0(model, rows, y):
        return np.nan if "x0" in rows.columns else model.score(rows, y)

    with pytest.warns(match="could not be scored"):
        search = raced(table=X.iloc[:, :8], scoring=refuses_x0, n_features=2)
    assert chosen(search) == [2, 3]
    assert steering(search).searched_again


def test_the_summary_and_the_page_say_what_each_scored_and_how_they_agreed():
    result = raced()._result(explained=True)
    said = f"surrogate scored {16 + 15 + 14 + 13} subsets, and the model 2; every score here is the model's. On 6 "
    said += f"varied subsets, the two scores correlate at {result.surrogate.agreement:.2f}."
    assert said in " ".join(summary(result).split())
    assert said.split(";")[0] in (page := report_page(result))
    assert "surrogate steered the search" in page


@pytest.mark.parametrize(
    "options", [{"racing": False}, {"accelerate": False}, {"cv": [(np.arange(900),) * 2]}]
)
def test_it_steers_only_when_it_may(options, monkeypatch):
    monkeypatch.setattr(Surrogate, "score", lambda *_: pytest.fail("the surrogate was used"))
    search = raced(table=X.iloc[:, :3], n_features=1, **options)
    assert steering(search) is None
    assert search.substitutes_ == {"x0": []}


def test_the_answer_does_not_depend_on_the_workers():
    one, two = (raced(Genetic(generations=4), n_jobs=n_jobs) for n_jobs in (1, 2))
    assert answer(one) == answer(two)
    assert steering(one) == steering(two)


@pytest.mark.parametrize("max_evals", [1, 7, 40])
@pytest.mark.parametrize("strategy", ["forward", "genetic"])
def test_the_budget_counts_the_surrogates_subsets(strategy, max_evals):
    search = raced(strategy, max_evals=max_evals)
    assert max_evals - 1 <= search.n_evals_ <= max_evals
    assert len(search.archive_) <= max_evals
    assert {len(one) for one in subsets(search)} == {len(chosen(search))} == {4}


def test_a_time_limit_leaves_the_model_its_share():
    raced()  # compiles
    search = raced(Genetic(generations=10**6), table=mixed(900, 300)[0], y=mixed(900, 300)[1], max_time=3)
    assert search.stop_reason_ == "max_time"
    assert search.score_ in search.archive_["score"].to_pylist()


def test_a_stopped_run_resumes_from_its_journal(tmp_path, fits, monkeypatch):
    strategy = Genetic(generations=4)
    raced(strategy, max_evals=80, run_dir=tmp_path)
    resumed, unbroken = raced(strategy, max_evals=200, run_dir=tmp_path), raced(strategy, max_evals=200)
    assert answer(resumed) == answer(unbroken)
    assert resumed._selection.result.replayed > 80
    fits.clear()
    monkeypatch.setattr(Surrogate, "score", lambda *_: pytest.fail("the surrogate was used"))
    assert answer(raced(strategy, max_evals=200, run_dir=tmp_path)) == answer(unbroken)
    assert not fits
    assert steering(load_run(tmp_path)) == steering(unbroken)


def test_an_unfinished_run_that_raced_without_the_surrogate_starts_again(tmp_path):
    raced(max_evals=20, run_dir=tmp_path)
    described = json.loads((tmp_path / "run.json").read_text())
    described["method"]["surrogate"] = False
    del described["checksum"]
    (tmp_path / "run.json").write_text(json.dumps(described))
    with pytest.warns(match="started again"):
        assert chosen(raced(run_dir=tmp_path)) == [0, 1, 2, 3]


def with_copies_of_x0():
    """Six poor ones, and two good ones that correlate with it no more."""
    rng, x0 = np.random.default_rng(0), X["x0"].to_numpy()
    poor = {f"poor{number}": x0 + 0.5 * rng.normal(size=900) for number in range(6)}
    return X.iloc[:, :4].assign(**poor, good=np.exp(x0), fine=x0**3)


def test_of_the_near_copies_at_the_top_of_fuses_ranking_one_is_kept():
    search = raced(FUSE(reward="model"), table=with_copies_of_x0().iloc[:, :7], max_evals=400)
    assert chosen(search) == [0, 1, 2, 3]
    assert sorted(search.ranking_[:4]) == [1, 2, 3, 4]


def test_the_surrogate_shortlists_the_substitutes(fits):
    search = raced(table=with_copies_of_x0())
    (first,) = {"x0", "good", "fine"} & set(search.get_feature_names_out())
    _ = search.front_, fits.clear()
    assert set(search.substitutes_[first]) == {"x0", "good", "fine"} - {first}
    assert len(fits) == 3 * (4 + 2)  # each feature's removal, and two of eight substitutes


@pytest.mark.parametrize("least_rows", [900, 901])
def test_so_it_does_for_the_default_on_a_tall_table(least_rows, fits, monkeypatch):
    monkeypatch.setattr(searcher, "_SHORTLISTED_ROWS", least_rows)
    search = raced("auto", table=with_copies_of_x0().drop(columns=["good", "fine"]), racing=False)
    _ = search.front_, fits.clear(), search.substitutes_
    assert len(fits) == 3 * (4 + (2 if least_rows == 900 else 5))


def test_of_a_large_answer_the_model_scores_the_contributions_that_the_surrogate_finds_largest():
    table, y = mixed(400, 30)
    result = raced(Backward(step=3), table=table, y=y, n_features=27)._result(explained=True)
    assert len(result.contributions) == 20
    assert {"x0", "x1", "x2", "x3"} < result.contributions.keys()
    rest = [name for name in result.chosen.features if name != "x0"]
    assert result.contributions["x0"] == pytest.approx(
        result.chosen.score - cross_val_score(MODEL, table[rest], y, cv=3).mean()
    )


def test_the_command_line_tells_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NUMBERS.assign(y=Y).to_parquet("t.parquet")
    found = as_json(
        "select t.parquet --target y --model lightgbm --set model.n_estimators=20 "
        "--strategy forward --racing --n-features 4 --cv 3"
    )
    assert sorted(found["selected"]) == ["x0", "x1", "x2", "x3"]
    assert found["surrogate"]["evaluations"] == found["evaluations"] == 58
    assert [point["size"] for point in found["front"]] == [1, 2, 3, 4]
    plain = as_json(
        "select t.parquet --target y --model ridge --strategy forward --n-features 1 --no-accelerate"
    )
    assert (plain["scorer"], plain["surrogate"]) == ("general", None)
