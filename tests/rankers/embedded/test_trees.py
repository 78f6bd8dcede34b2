import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

from tests.rankers.embedded.tables import linear, scores_of, standardised, top, xor


def test_a_full_tree_gains_all_the_bits_of_iris():
    values = scores_of("tree-mutual-information", *load_iris(return_X_y=True)).values
    assert values.sum() == pytest.approx(np.log2(3))


def test_batches_of_trees_make_one_forest():
    X, y = xor()
    whole = RandomForestClassifier(70, random_state=np.random.RandomState(np.random.MT19937(0)))
    expected = whole.fit(standardised(X), y).feature_importances_
    np.testing.assert_allclose(scores_of("random-forest", X, y, n_trees=70).values, expected)


def test_trees_grown_on_few_rows_each_still_find_the_rule():
    assert top(scores_of("random-forest", *linear(1000), n_trees=30, max_rows=50)) == {0, 1}
