"""New rows are read as the training rows were: in holdouts, `apply` and `predict`, whole or streamed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from featsift import load_run
from featsift.io import limits, pieces
from tests.cli.commands import as_json, attempt, output

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.random(60) * 9000).round(2)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) * 6, "D")
SEARCH = "--target y --model linear --strategy forward --cv 2 --jobs 1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def german(values):
    return [f"{one:,.2f}".translate(str.maketrans(",.", ".,")) for one in values]


def save(frame, name, **options):
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers[Path(name).suffix](name, index=False, **options)


def train(cells, y, name="t.csv", more="", **options):
    """A model that predicts `y` exactly from the column x."""
    save(pd.DataFrame({"x": cells, "y": y}), name, **options)
    output(f"select {name} {SEARCH} --include x --refit --out run {more}")


def predicted(cells, name="new.csv", more="", **options):
    save(pd.DataFrame({"id": np.arange(len(cells)), "x": cells}), name, **options)
    output(f"predict run {name} --out out.csv {more}")
    return pytest.approx(pd.read_csv("out.csv").prediction.tolist(), abs=1e-6)


def refusal(cells, name="new.csv"):
    save(pd.DataFrame({"id": np.arange(len(cells)), "x": cells}), name)
    done = attempt(f"predict run {name} --out refused.csv")
    assert (done.exit_code, Path("refused.csv").exists()) == (2, False)
    return done.stderr


def stream(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0)
    monkeypatch.setattr("featsift.io.sample.check_shape", lambda *_: None)
    monkeypatch.setattr(pieces, "BATCH_ROWS", (2, 2))
    monkeypatch.setattr(pieces.Batch, "read", roomy(pieces.Batch.read, monkeypatch))


def roomy(read, monkeypatch):
    def with_memory(*arguments):
        with monkeypatch.context() as inner:
            inner.setattr(limits, "free_memory", lambda: 10**9)
            return read(*arguments)

    return with_memory


@pytest.mark.parametrize("trained_on", ["t.csv", "t.parquet", "t.xlsx"])
def test_the_marks_are_the_training_tables(trained_on):
    train(german(AMOUNTS), AMOUNTS, trained_on)
    for name in ("new.csv", "new.parquet", "new.xlsx"):
        assert predicted(["2.500", "8.000"], name) == [2500, 8000]
    assert predicted(["2.500", "1,250"], sep=";") == [2500, 1.25]
    Path("one.csv").write_text("x\n1,5\n2,25\n")
    output("predict run one.csv --out out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([1.5, 2.25])
    assert predicted([2.125, "2.500"], "new.xlsx") == [2.125, 2500]  # the first is stored as a number
    assert predicted([2.125, 8.0], "new.parquet") == [2.125, 8]
    assert all(one in refusal(["7", "1,234.50"]) for one in ("'x'", "'1,234.50' at line 3", "--decimal '.'"))
    assert predicted(["7", "1,234.50", "2.500"], more="--decimal .") == [7, 1234.5, 2.5]
    assert load_run("run").predict(pd.DataFrame({"x": ["2.500"]})) == pytest.approx([2500])


def test_a_table_with_points_refuses_commas_and_takes_thousands():
    train(AMOUNTS, AMOUNTS)
    assert predicted(["2,500", "$8,000.50"]) == [2500, 8000.5]
    assert "'1,5' at line 2" in refusal(["1,5"])
    assert "'80 kg' at line 2, in the unit 'kg'" in refusal(["80 kg"])


def test_where_the_training_table_had_no_mark_the_new_file_must_show_it():
    train(AMOUNTS, AMOUNTS, "t.parquet")
    assert predicted(["1,5", "2.500"], sep=";") == [1.5, 2500]
    assert "for decimals or for thousands" in refusal(["2,500"])


@pytest.mark.parametrize("trained_on", ["t.parquet", "t.xlsx"])
def test_a_column_with_a_mark_of_its_own_says_nothing_about_another(trained_on):
    save(pd.DataFrame({"x": AMOUNTS, "text": german(AMOUNTS[::-1]), "y": AMOUNTS}), trained_on)
    output(f"select {trained_on} {SEARCH} --include x,text --refit --out run")
    Path("new.csv").write_text('x,text\n2.125,"1.234,50"\n')
    assert "'2.125' at line 2 may be" in attempt("predict run new.csv --out out.csv").stderr
    Path("new.csv").write_text('x,text\n2.125,"1.234,50"\n2.5,"3,5"\n7,"4,5"\n')
    output("predict run new.csv --out out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([2.125, 2.5, 7])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_holdout_and_its_target_have_the_training_tables_marks(streamed, monkeypatch):
    save(pd.DataFrame({"x": german(AMOUNTS), "y": german(2 * AMOUNTS)}), "t.parquet")
    x, y = np.array([2500, 8000, 1200, 4100]), np.array([5100, 15000, 2300, 8400])
    save(pd.DataFrame({"x": x, "y": y}).map(lambda one: f"{one:,}".replace(",", ".")), "held.parquet")
    if streamed:
        stream(monkeypatch)
    found = as_json(f"select t.parquet {SEARCH} --max-rows 60 --holdout held.parquet")
    assert found["held_out_score"] == pytest.approx(r2_score(y, 2 * x))
    assert any("streamed" in note for note in found["notes"]) == streamed


def test_another_unit_is_refused():
    train([f"{one} kg" for one in AMOUNTS], AMOUNTS)
    assert predicted(["80 kg", "81kg", "82 KG", "83"]) == [80, 81, 82, 83]
    for cell in ("176 lb", "176lb"):
        message = refusal(["80 kg", cell])
        assert all(one in message for one in ("'x'", "line 3", "'lb'", "'kg'"))


def test_another_currency_or_a_lost_per_cent_sign_is_refused():
    train([f"${one:,.2f}" for one in AMOUNTS], AMOUNTS)
    assert all(sign in refusal(["€5"]) for sign in ("'€'", "'$'"))
    shutil.rmtree("run")
    train([f"{one}%" for one in range(60)], np.arange(60) + 0.5)
    assert predicted(["12%", "0.25"]) == [12.5, 25.5]
    assert "no per cent sign" in refusal([12.0], "new.parquet")


def test_a_stray_word_is_missing_with_one_warning_also_across_batches(monkeypatch):
    train([*AMOUNTS[:-1], "3 mg"], AMOUNTS)
    filled = np.r_[AMOUNTS[:-1], AMOUNTS[:-1].mean()]
    expected = LinearRegression().fit(filled[:, None], AMOUNTS).predict(filled[[-1, -1, 0, -1, -1], None])
    save(pd.DataFrame({"x": ["oops", "3 mg", str(AMOUNTS[0]), "<5", "oops"]}), "new.parquet")
    whole = attempt("predict run new.parquet --out whole.csv").stderr
    stream(monkeypatch)
    assert attempt("predict run new.parquet --out streamed.csv").stderr == whole
    assert whole.count("Warning") == 1
    assert "'oops' at row 1, '3 mg' at row 2, '<5' at row 4, 'oops' at row 5" in whole
    for name in ("whole.csv", "streamed.csv"):
        assert pd.read_csv(name).prediction.to_numpy() == pytest.approx(expected)


def test_levels_are_matched_however_they_are_saved():
    shops = np.arange(60) % 4 + 1
    train(shops, shops**2 + 0.5, more="--categorical x --task regression")
    for name in ("new.csv", "new.parquet"):
        assert predicted([1.0, 4.0, 2.0], name) == [1.5, 16.5, 4.5]
    shutil.rmtree("run")
    train(["north", "south", "east"] * 20, [1.5, 2.5, 5.0] * 20)
    assert predicted(["North", " SOUTH", "east", None]) == [1.5, 2.5, 5, 3]
    save(pd.DataFrame({"x": ["North", "west", "west"]}), "new.csv")
    warned = attempt("predict run new.csv --out out.csv").stderr
    assert "2 cell(s) with a level that the training rows lacked: 'west' at line 3" in warned


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y"])
def test_the_order_of_day_and_month_is_the_training_tables(form):
    train(DAYS.strftime(form), np.arange(60) * 6 + 0.5)
    day = pd.Timestamp("2024-11-03")
    cells = [
        day.strftime(one) for one in (form, form.replace("/", "."), f"{form} %H:%M", "%Y-%m-%d", "%d%b%Y")
    ]
    for cell in cells:
        assert predicted([cell]) == [307.5]
    assert predicted([day], "new.parquet") == [307.5]
    swapped = "%m/%d/%Y" if form[1] == "d" else "%d/%m/%Y"
    other = pd.Timestamp("2024-11-23").strftime(swapped)
    assert f"{other!r} at line 3" in refusal([cells[0], other])
    assert predicted([day.strftime(swapped)], more=f"--date-format {swapped}") == [307.5]
    assert "training rows had dates" in refusal([45599])


def test_where_the_training_dates_had_no_order_the_new_file_must_show_it():
    train(DAYS, np.arange(60) * 6 + 0.5)
    assert predicted(["03/11/2024", "23/11/2024"]) == [307.5, 327.5]
    assert "--date-format" in refusal(["03/11/2024"])


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_every_row_gets_a_line(name):
    save(pd.DataFrame({"x": AMOUNTS, "z": AMOUNTS[::-1], "y": AMOUNTS}), "t.csv")
    output(f"select t.csv {SEARCH} --include x --include z --refit --out run")
    rows = [["A1", "unknown", "unknown"], ["A2", 1.5, 1], [None] * 3, ["A3", 2.5, 2], ["Total", 4, 3]]
    save(pd.DataFrame(rows, columns=["company", "x", "z"]), name)
    for command in ("apply", "predict"):
        done = attempt(f"{command} run {name} --keep company --out out.csv")
        assert pd.read_csv("out.csv").company.fillna("").tolist() == ["A1", "A2", "", "A3", "Total"]
        assert "Line 6 looks like a total" in done.stderr
        assert "Line 4 holds only empty cells" in done.stderr
    mean = AMOUNTS.mean()
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([mean, 1.5, mean, 2.5, 4])


def test_empty_cells_of_one_column_are_rows_and_the_training_tables_units_are_not():
    Path("t.csv").write_text("x,y\nkg,g\n" + "".join(f"{one},{one}\n" for one in AMOUNTS))
    output(f"select t.csv {SEARCH} --refit --out run")
    for text in (
        'x\n1.5\n""\n2.5\n',
        "x\n1.5\n\n2.5\n\n",
        "x\nkg\n1.5\nNA\n2.5\n",
        "x,id\n1.5,a\n\n,\n2.5,b\n# end\n",
    ):
        Path("new.csv").write_text(text)
        output("predict run new.csv --out out.csv")
        assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([1.5, AMOUNTS.mean(), 2.5]), text


def test_the_first_rows_of_a_file_without_a_header_are_no_titles():
    table = pd.DataFrame({"x0": AMOUNTS, "x1": 1, "x2": 2, "x3": AMOUNTS})
    save(table, "t.csv", header=False)
    output(f"select t.csv {SEARCH} --target x3 --refit --out run")
    Path("new.csv").write_text(",,\n1.5,,\n2.5,1,2\n3.5,1,2\n4.5,1,2\n")
    output("predict run new.csv --out out.csv")
    assert pd.read_csv("out.csv").prediction.tolist() == pytest.approx([AMOUNTS.mean(), 1.5, 2.5, 3.5, 4.5])


@pytest.mark.parametrize("model", ["xgboost", "logistic"])
def test_sparse_and_dense_files_give_the_same_predictions(model):
    pytest.importorskip("sklearn" if model == "logistic" else model)
    from sklearn.datasets import dump_svmlight_file

    X = RNG.poisson(0.7, (80, 2))
    y = (X[:, 0] > 0).astype(int)
    dump_svmlight_file(X, y, "t.svm")
    save(pd.DataFrame(X).add_prefix("x").assign(target=y), "t.csv")
    for trained_on in ("t.svm", "t.csv"):
        run = f"run-{trained_on}"
        output(
            f"select {trained_on} --target target --model {model} --include x0,x1 --cv 2 --refit --out {run}"
        )
        for name in ("t.svm", "t.csv"):
            output(f"predict {run} {name} --out {name}.csv")
            assert pd.read_csv(f"{name}.csv").prediction.tolist() == y.tolist()
        pd.testing.assert_frame_equal(pd.read_csv("t.svm.csv"), pd.read_csv("t.csv.csv"))


def test_a_run_from_before_schemas_goes_by_what_it_recorded():
    shops = np.arange(60) % 4 + 1
    frame = pd.DataFrame({"x": [f"{one} kg" for one in german(AMOUNTS / 10)], "shop": shops})
    save(frame.assign(y=german((AMOUNTS / 10).round(2) + shops**2)), "t.csv")
    output(f"select t.csv {SEARCH} --include x,shop --categorical shop --decimal , --refit --out run")
    stored = json.loads(Path("run/run.json").read_text())
    del stored["schema"], stored["checksum"]
    Path("run/run.json").write_text(json.dumps(stored))
    save(pd.DataFrame({"x": ["2.500 kg"], "shop": [4.0]}), "new.csv")
    output("predict run new.csv --out out.csv")
    assert pd.read_csv("out.csv").prediction[0] == pytest.approx(2516, abs=0.1)


def test_no_file_of_the_run_is_overwritten():
    for name in ("t.csv", "held.csv"):
        save(pd.DataFrame({"x": AMOUNTS + len(name), "y": AMOUNTS}), name)
    Path("costs.csv").write_text("x,1\n")
    output(f"select t.csv {SEARCH} --holdout held.csv --costs costs.csv --refit --out run")
    shutil.copy("t.csv", "new.csv")
    for name in ("t.csv", "held.csv", "costs.csv", "run/predictions.parquet"):
        before = Path(name).read_bytes()
        for command in ("apply", "predict"):
            assert "never overwritten" in attempt(f"{command} run new.csv --out {name}").stderr
        assert Path(name).read_bytes() == before
    output("predict run new.csv --out run/scores.csv")
