"""The compiled surrogate against its plain twin, and against the closed forms."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.metrics import log_loss, mean_absolute_error

from featsift.data.target import make_target
from featsift.data.target.loss import derivatives
from featsift.scorers.boosting import screen
from featsift.scorers.boosting.sample import Scales, draw_rows, scales_of
from tests.scorers.boosting import twin
from tests.scorers.boosting.tables import changed, mixed, surrogate_of, targets


def assert_like_twin(surrogate, columns):
    fold, rules = surrogate._folds[1], surrogate._settings
    given = surrogate._loss, fold.weights, surrogate._draws, fold.start, rules.depth, surrogate._leaves
    codes = surrogate._table.codes(columns, 1)
    expected = twin.boosted(codes, rules.signs[columns], rules.sets[columns], *given, surrogate._rounds)
    assert np.array_equal(surrogate.margins(columns, 1), expected)
    return expected


def few_rounds(surrogate):
    surrogate._rounds = 3
    return surrogate


@pytest.mark.parametrize("kind", ["numbers", "two numbers", "two classes", "rare class", "five classes"])
def test_predictions_equal_the_twins(kind):
    X, latent = mixed(20_000 if kind == "numbers" else 3000, 19)  # two blocks of columns, and of rows
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    surrogate = few_rounds(surrogate_of(X, *targets(latent)[kind], weights=weights))
    assert len(np.unique(assert_like_twin(surrogate, np.arange(19)))) > 30


@settings(max_examples=12)
@given(st.integers(6, 700), st.integers(4, 18), st.integers(1, 6), st.integers(2, 40), st.integers(0, 99))
def test_predictions_equal_the_twins_whatever_the_shape_and_the_constraints(
    n_rows, width, depth, leaves, seed
):
    rng = np.random.default_rng(seed)
    sets = [rng.choice(width, 3, replace=False).tolist() for _ in range(4)] if seed % 2 else None
    signs = rng.integers(-1, 2, width).tolist()
    model = LGBMRegressor(
        max_depth=depth, num_leaves=leaves, monotone_constraints=signs, interaction_constraints=sets
    )
    assert_like_twin(few_rounds(surrogate_of(*mixed(n_rows, width, seed), model=model)), np.arange(width))


def test_predictions_equal_the_twins_on_a_cpu_without_extensions():
    script = f"from {__name__} import test_predictions_equal_the_twins as test\n"
    script += "test('numbers'), test('two classes'), test('five classes')"
    script = script.replace(__name__, "tests.scorers.boosting.test_kernels")
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=generic,
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kind", ["numbers", "two classes", "five classes"])
def test_derivatives_are_those_of_the_loss(kind):
    rng = np.random.default_rng(0)
    loss = make_target(*targets(rng.normal(size=64) * 2)[kind]).margin_loss()
    margins, weights = np.float32(2 * rng.normal(size=loss.outcomes.shape)), np.float32(rng.random(64))
    residuals, curvatures = np.empty_like(margins), np.empty_like(margins)
    derivatives(loss, margins, weights, residuals, curvatures)
    step = 1e-3 * (np.arange(len(margins)) == 0)[:, None]
    low, middle, high = (weights * loss.by_row(margins + sign * step) for sign in (-1, 0, 1))
    assert residuals[0] == pytest.approx((low - high) / 2e-3, abs=2e-4)
    assert curvatures[0] == pytest.approx((low + high - 2 * middle) / 1e-6, abs=2e-4)


def test_the_losses_are_scikit_learns():
    rng = np.random.default_rng(0)
    y, margins = rng.integers(3, size=50), rng.normal(size=(3, 50))
    shares = (np.exp(margins) / np.exp(margins).sum(axis=0)).T
    assert make_target(y, "classes").margin_loss().by_row(margins).mean() == pytest.approx(
        log_loss(y, shares)
    )
    two = make_target(y > 0, "classes").margin_loss().by_row(margins[:1])
    assert two.mean() == pytest.approx(log_loss(y > 0, 1 / (1 + np.exp(-margins[0]))))
    absolute = make_target(y, "regression").margin_loss("neg_mean_absolute_error").by_row(margins[:1])
    assert absolute.mean() == pytest.approx(mean_absolute_error((y - y.mean()) / y.std(), margins[0]))


def test_a_sample_keeps_the_rare_rows_and_the_totals():
    rng, n_rows = np.random.default_rng(0), 64_000
    residuals = np.where(np.arange(n_rows) < 200, np.float32(1), np.float32(-0.002))
    curvatures = np.full(n_rows, 0.003, np.float32)
    scales = Scales(*np.float32(scales_of(residuals, curvatures)))
    draws, rows, pairs = (
        rng.integers(2**32, size=n_rows, dtype=np.uint32),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, int),
    )
    count = draw_rows(residuals, curvatures, scales, draws, 1, 3000.0, np.empty_like(residuals), rows, pairs)
    assert count < 3000
    assert rows[:200].tolist() == list(range(200))
    assert (pairs[:count].sum() >> 32) / scales.residual == pytest.approx(residuals.sum(), abs=10)
    assert pairs[:count].sum() % 2**32 / scales.curvature == pytest.approx(curvatures.sum(), rel=0.08)


@pytest.mark.parametrize("kind", ["numbers", "five classes"])
def test_the_screen_equals_its_twin(kind):
    X, latent = mixed(800, 5)
    model = LGBMRegressor(monotone_constraints=[0, 0, 1, 0, -1])
    surrogate, base = surrogate_of(X, *targets(latent)[kind], model=model), np.array([0, 3])
    weights = np.float32(np.arange(832) < 800)
    each = zip(
        surrogate._residuals(base, 0),
        *twin.derivatives(surrogate._loss, surrogate.margins(base, 0), weights),
        strict=True,
    )
    codes, expected = surrogate._table.codes(np.array([2, 4]), 0), np.zeros(2)
    for own, g, h in each:
        assert len(np.unique(own.groups[0])) > 4
        for groups in own.groups:
            given = groups % screen.LEAVES, groups >= screen.LEAVES, g.astype(float), h.astype(float)
            expected += [twin.screened(codes[0], *given, 1), twin.screened(codes[1], *given, -1)]
    assert changed(surrogate, base, [2, 4], screen=True)[:, 0] == pytest.approx(
        expected / 3 * surrogate._folds[0].to_score, rel=1e-3
    )
