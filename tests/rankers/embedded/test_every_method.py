from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from featsift.data.dataset import make_dataset
from featsift.errors import InputError
from featsift.rankers import RANKERS
from featsift.rankers.embedded import EMBEDDED
from featsift.rankers.protocol import Context
from tests.rankers.embedded.tables import linear, noisy_linear, order_of, scores_of, top, xor
from tests.rankers.tables import QUICK

pytestmark = pytest.mark.filterwarnings("error")

NAMES = [entry.name for entry in EMBEDDED]
every_method = pytest.mark.parametrize("name", NAMES)


def quick(name, X, y, **options):
    return scores_of(name, X, y, **options, **QUICK.get(name, {}))


@every_method
def test_finds_a_linear_rule_and_ranks_what_it_keeps_first(name):
    scores = quick(name, *linear())
    assert top(scores) == {0, 1}
    if scores.kept is not None:
        assert top(scores, scores.kept.sum()) == set(np.flatnonzero(scores.kept))


@pytest.mark.parametrize("name", ["random-forest", "kernel-svm-rfe", "fspp", "hkl", "svm-scaling"])
def test_finds_xor(name):
    assert top(quick(name, *xor())) == {0, 1}


@every_method
def test_a_frame_with_categories_missing_values_constants_and_three_classes(name):
    rng = np.random.default_rng(0)
    colour, size = rng.choice(["red", "green", "blue"], 90), rng.integers(0, 200, 90).astype(np.uint8)
    noise = np.where(rng.random(90) < 0.2, np.nan, rng.standard_normal(90))
    flat = np.full(90, 0.1)
    X = pd.DataFrame(
        {"noise": noise, "colour": colour, "flat": flat, "size": size, "copy": noise, "empty": np.nan}
    )
    scores = quick(name, X, np.where(colour == "red", "a", np.where(size > 100, "b", "c")))
    assert top(scores) == {1, 3}
    assert scores.values[2] == scores.values[5] == scores.values.min()


@every_method
def test_sparse_input_and_workers_change_nothing(name):
    rng = np.random.default_rng(1)
    X = rng.poisson(0.08, (60, 8)).astype(np.uint8)
    y = np.where(X[:, 0] > 0, 0, np.where(X[:, 1] > 0, 1, 2))
    plain = quick(name, X, y)
    np.testing.assert_allclose(quick(name, sparse.csr_array(X), y).values, plain.values, atol=1e-3)
    with ThreadPoolExecutor(2) as pool:
        threaded = quick(name, X, y, context=Context(n_workers=2, map=pool.map))
    np.testing.assert_array_equal(threaded.values, plain.values)


@every_method
@pytest.mark.parametrize(("y", "width"), [([0, 1], 1), ([0, 0, 0, 1, 1, 2], 2), ([0] * 9 + [1], 30)])
def test_tiny_tables(name, y, width):
    X = np.random.default_rng(0).random((len(y), width))
    for table in (X, np.ones_like(X)):
        values = quick(name, table, y, task="classes").values
        assert values.shape == (width,)
        assert np.isfinite(values).all()


@every_method
def test_a_regression_target_is_ranked_or_refused(name):
    X, _ = linear(100, 6)
    y = 1e6 * (X[:, 2] - X[:, 4]) + 1e5 * np.random.default_rng(1).standard_normal(100)
    if "regression" in RANKERS.load(name).tasks:
        assert top(quick(name, X, y)) == {2, 4}
        assert top(quick(name, X, np.column_stack([y, X[:, 0]])), 3) == {0, 2, 4}
    else:
        with pytest.raises(InputError, match=f"{name} works only for classes"):
            quick(name, X, y)


@pytest.mark.parametrize("name", [name for name in NAMES if RANKERS.load(name).uses_weights])
def test_heavy_rows_decide(name):
    X, _ = linear(120, 3)
    first = np.arange(120) < 60
    y = np.sign(np.where(first, X[:, 0], X[:, 1]))
    assert order_of(quick(name, X, y, weights=np.where(first, 1, 0.01)))[0] == 0
    assert order_of(quick(name, X, y, weights=np.where(first, 0.01, 1)))[0] == 1
    assert order_of(quick(name, X, y, weights=np.where(first, 0, 1)))[0] == 1


@pytest.mark.parametrize("name", ["lasso", "l1-logistic", "svm-rfe", "tree-mutual-information", "arom"])
def test_a_table_too_large_to_be_dense(name):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 600)
    noise = sparse.random_array((600, 199_999), density=2e-5, rng=rng)
    assert order_of(quick(name, sparse.hstack([noise, y[:, None]]), y))[0] == 199_999


@pytest.mark.parametrize(
    "name", ["l1-svm", "fsv", "kernel-svm-rfe", "fspp", "mkl", "hkl", "svm-scaling", "ard"]
)
def test_a_wide_table_is_refused_with_the_stage_to_put_in_front(name):
    data = make_dataset(sparse.csc_matrix((200, 60_000)), np.arange(200) % 2)
    with pytest.raises(InputError, match=f"{name} takes at most .* columns.*--stage anova:k=30"):
        RANKERS.create(name).check(data)


def test_the_span_criterion_takes_fewer_rows():
    data = make_dataset(*noisy_linear(1500, 2))
    RANKERS.create("svm-scaling").check(data)
    with pytest.raises(InputError, match="at most 1,000 rows"):
        RANKERS.create("svm-scaling", criterion="span").check(data)


def test_a_column_of_identifiers_is_named():
    data = make_dataset(pd.DataFrame({"id": np.arange(20_000).astype(str)}), np.arange(20_000) % 2)
    with pytest.raises(InputError, match="'id' has 20,000 levels"):
        RANKERS.create("lasso").check(data)
