"""Samples that are joined from two files, or that come from the same patient."""

import numpy as np
import pandas as pd
import pytest

from tests.io.files import assert_holds, load, planted_frame, refusal, write

pytestmark = pytest.mark.filterwarnings("error")

T = planted_frame()
CODES = [f"P-{row:02}" for row in range(24)]


def two_files(folder, ids, label_ids, order, index=False, **more):
    path = write(folder, T.drop(columns="t").assign(sample=ids).to_csv(index=index))
    labels = pd.DataFrame({"patient": label_ids, "t": T["t"], **more}).iloc[order].reset_index(drop=True)
    return path, str(write(folder, labels.to_csv(index=index), "labels.csv"))


@pytest.mark.parametrize("ids", [CODES, list(range(24)), [f"{row:03}" for row in range(90, 114)]])
def test_ids_in_another_order_are_never_joined_row_for_row(tmp_path, ids):
    path, labels = two_files(tmp_path, ids, ids, slice(None, None, -1))
    for key in (None, "sample", "patient"):
        assert "--key 'sample=patient'" in refusal(path, "t", labels=labels, key=key)
    assert_holds(load(path, "t", labels=labels, key="sample=patient"), T)
    path, labels = two_files(tmp_path, ids, ids, slice(None))
    assert_holds(load(path, "t", labels=labels), T)


def test_ids_that_r_respelt_beside_row_numbers(tmp_path):
    respelt = [code.replace("-", ".") for code in CODES]
    path, labels = two_files(tmp_path, respelt, CODES, [1, 0, *range(2, 24)], index=True)
    assert "--key 'sample=patient'" in refusal(path, "t", labels=labels)


def test_a_row_count_in_the_labels_does_not_hide_their_order(tmp_path):
    path, labels = two_files(tmp_path, range(24), range(24), slice(None, None, -1), row_id=range(23, -1, -1))
    assert "--key 'sample=patient'" in refusal(path, "t", labels=labels)


def test_features_from_the_labels_are_named(tmp_path):
    path, labels = two_files(tmp_path, CODES, CODES, slice(None), months_to_relapse=np.arange(24) % 7)
    (note,) = load(path, "t", labels=labels).notes
    assert note.startswith(f"{labels} adds the feature(s) 'months_to_relapse'.")
    assert load(path, "t", labels=labels, exclude=["months*"]).notes == []


def visits(folder, **columns):
    frame = planted_frame(60).drop(columns="t").assign(y=np.arange(60) // 3 % 2, **columns)
    frame["a"] = frame["a"].astype(object).mask(frame.index == 5, "oops")  # another warning
    return write(folder, frame.to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("patient", "{}"),
        ("Subject ID", "{:03}"),
        ("id", "1{}"),
        ("who", "P{}"),
        ("bcr_patient_barcode", "x {} y"),
    ],
)
def test_repeated_patients_are_the_first_warning(tmp_path, name, form):
    path = visits(tmp_path, **{name: [form.format(row // 3) for row in range(60)]})
    for options in ({}, {"exclude": [name]}):
        first, *others = load(path, **options).warnings
        assert f"{name!r} looks like an ID that repeats: 20 values in 60 rows" in first
        assert "--group" in first
        assert name == "who" or not any("--exclude" in warning for warning in others)
    assert len(load(path, group=name).warnings) == 1


def test_an_unnamed_id_shows_by_its_one_outcome(tmp_path):
    path = visits(tmp_path, who=[chr(ord("a") + row // 3) * 3 for row in range(60)])
    assert "--group who" in load(path).warnings[0]


def test_repeats_in_the_key(tmp_path):
    path = write(tmp_path, T.drop(columns="t").assign(k=np.arange(24) // 2).to_csv(index=False))
    labels = write(tmp_path, T[:12][["t"]].assign(k=range(12)).to_csv(index=False), "labels.csv")
    assert "--group k" in load(path, "t", labels=str(labels), key="k").warnings[0]


def test_ordinary_categories_are_no_ids(tmp_path):
    random = np.random.default_rng(0)
    columns = {
        "patient_age": random.integers(40, 60, 60),
        "site_id": random.integers(0, 5, 60),
        "case": random.integers(0, 2, 60),
        "town": random.choice(list("abcdefghijklmno"), 60),
        "patient": range(60),
    }
    assert not any("--group" in warning for warning in load(visits(tmp_path, **columns)).warnings)
