import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from tests.data.files import load

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("name", "options", "shape", "set_aside"),
    [
        ("AmesHousing.txt", {"target": "SalePrice"}, (2930, 79), ["Order", "PID"]),
        ("Telco-Customer-Churn.csv", {"target": "churn"}, (7043, 19), ["customerID"]),
        ("titanic.csv", {"target": "Survived"}, (891, 7), ["PassengerId", "Name", "Ticket", "Cabin"]),
        ("winequality-red.csv", {"target": "quality", "task": "regression"}, (1599, 11), []),
        ("credit-g.arff", {"target": "class"}, (1000, 20), []),
        ("medical.arff", {"target": "Class-*"}, (978, 1449), []),
        ("heart_scale", {"target": None}, (270, 13), []),
        ("khan_first1000genes.txt", {"transpose": True, "target_row": 2}, (63, 1000), ["sample"]),
    ],
)
def test_shapes(shared_data, name, options, shape, set_aside):
    table = load(shared_data / "files" / name, **options)
    assert (table.data.X.shape, list(table.set_aside), table.warnings) == (shape, set_aside, [])


def test_telco_charges_are_numbers(shared_data):
    path = shared_data / "files" / "Telco-Customer-Churn.csv"
    expected = pd.read_csv(path, na_values=" ")["TotalCharges"]
    pd.testing.assert_series_equal(load(path, "Churn").data.X["TotalCharges"], expected)


def test_khan_is_turned(shared_data):
    path = shared_data / "files" / "khan_first1000genes.txt"
    data = load(path, transpose=True, target_row=2).data
    np.testing.assert_allclose(data.X, pd.read_csv(path, sep="\t", skiprows=[1]).iloc[:, 2:].T)
    assert data.classes.tolist() == ["BL", "EWS", "NB", "RMS"]


def test_a_bare_matrix_equals_its_parquet_copy(shared_data):
    path = shared_data / "files" / "madelon_train_first300.data"
    data = load(path, None, labels=str(path.with_suffix(".labels"))).data
    expected = pd.read_parquet(shared_data / "madelon_train.parquet")[:300]
    np.testing.assert_array_equal(np.column_stack([data.X, data.y]), expected)


def test_matlab(shared_data):
    path = shared_data / "files" / "colon.mat"
    data, expected = load(path, None).data, loadmat(path, spmatrix=False)
    np.testing.assert_array_equal(
        np.column_stack([data.X, data.y]), np.hstack([expected["X"], expected["Y"]])
    )


def test_every_parquet_file(shared_data):
    paths = sorted(shared_data.glob("*.parquet"))
    assert paths
    for path in paths:
        frame = pd.read_parquet(path)
        table = load(path, "target", group="group" if "group" in frame else None)
        features = frame.filter(regex=r"^f\d")
        varies = features.max() > features.min()
        assert table.data.names == tuple(features.columns[varies])
        np.testing.assert_array_equal(table.data.X, features.loc[:, varies])
        assert (table.data.y.tolist(), table.warnings) == (frame["target"].tolist(), [])
