import json
import pickle
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_union

from featsift import FeatureSearch, Ranker, Reducer, assess, report
from featsift.errors import InputError
from tests.report.commands import featsift

NAMES = ["<script>", "$\\nope{$ & 体重", '"><img src=x onerror=alert(1)>' + "_long" * 30]
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # despite the above, it would look up its maker's hosts
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 6)), columns=[*NAMES, "d", "e", "f"])
    return X.assign(**{"<b>twin": X["<script>"]}), X[NAMES] @ [3, 2, 1] + 0.3 * rng.normal(size=100)


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    X, y = table
    folder = tmp_path_factory.mktemp("pages")
    with chdir(folder):
        X.assign(**{"<i>y": y, "<u>same": 1}).to_csv("t.csv", index=False)
        common = "t.csv --target '<i>y' --model ridge"
        featsift(f"select {common} --strategy forward --stage anova:k=5+correlation:k=6 --assess --out run")
        featsift(f"compare {common} --method forward --method anova --out run/compare.html")
    return folder / "run"


@pytest.fixture(scope="module")
def search(table):
    options = {"scoring": "neg_mean_absolute_error", "backend": "threads"}
    return FeatureSearch("ridge", strategy="forward", n_features=3, **options).fit(*table)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.mark.parametrize("width", [360, 1100])
@pytest.mark.parametrize("name", ["report.html", "compare.html"])
def test_in_chromium(browser, folder, name, width):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    events, address = [], (folder / name).as_uri()
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: events.append(request.url))
    page.goto(address, wait_until="load")
    assert events == [address]
    assert page.locator("script, img, i, u, link:not([href^='data:'])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [svg.bounding_box()["width"] > 250 for svg in page.locator("svg").all()] == [True] * (
        4 + (name == "report.html")
    )
    if name == "report.html":
        assert page.locator("#features .name").all_text_contents() == [NAMES[0], "<b>twin", *NAMES[1:]]
        assert set(NAMES[:2]) <= set(page.locator("svg text").all_text_contents())
        assert "Set aside: constant\t<u>same" in page.inner_text("#dropped")
        overflowing = (
            "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.outerHTML)"
        )
        assert width < 1100 or page.locator("main *:not(svg *)").evaluate_all(overflowing) == []


def test_the_report_needs_only_the_result(folder, tmp_path):
    result = json.loads((folder / "result.json").read_text())
    del result["checksum"]
    shutil.copy(folder / "run.json", tmp_path)
    (tmp_path / "result.json").write_text(json.dumps(result | {"plan": ["--stage", "anova:k=7"]}))
    page = Path(featsift(f"report {tmp_path}").strip()).read_text(encoding="utf-8")
    for text in (f"{result['held_out']['score']:.4f}", "anova:k=7", "7 → 5", f"numpy&nbsp;{np.__version__}"):
        assert text in page


def test_report_refuses_what_is_no_finished_run(folder, tmp_path):
    assert "not a run folder" in featsift(f"report {tmp_path}", status=2)
    shutil.copy(folder / "run.json", tmp_path)
    assert "no result yet" in featsift(f"report {tmp_path}", status=2)


def test_the_same_run_gives_the_same_page_whatever_the_users_settings(folder):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        before = dict(matplotlib.rcParams.copy())
        assert report.to_html(folder) == (folder / "report.html").read_text(encoding="utf-8")
        assert dict(matplotlib.rcParams.copy()) == before


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "fuse", "max_evals": 300},
        {"strategy": "forward", "include": ["d"], "n_features": 1},
        {"strategy": "forward", "feature_groups": [["<script>", "d"]], "tolerance": 0.01},
        {
            "strategy": "forward",
            "stages": make_union(Reducer("pca", n_components=2), Ranker(k=2), "passthrough"),
        },
    ],
)
def test_a_run_made_in_python(table, tmp_path, options):
    search = FeatureSearch("ridge", run_dir=tmp_path, backend="threads", **options).fit(*table)
    page = report.to_html(tmp_path)
    assert f"{search.score_:.4f}" in page
    assert "featsift.assess" in page
    assert "<script" not in page
    held_out = assess(search, *table, cv=2)
    assert f"{held_out.score:.4f}</b>held-out score" in report.to_html(tmp_path)


def test_plots_show_the_searchs_own_numbers_with_a_loss_as_positive(search, table):
    curve, chosen = report.plot_sizes(search).axes[0].lines
    assert curve.get_ydata() == pytest.approx(-search.front_["score"].to_numpy())
    assert chosen.get_xydata().tolist() == [[3, -search.score_]]
    assert report.plot_progress(search).axes[0].lines[0].get_ydata()[-1] == -search.score_
    adds, shares = report.plot_features(search, assess(search, *table)).axes
    widths = [bar.get_width() for bar in adds.patches]
    assert widths[0] > widths[1] > widths[2] > 0
    assert [bar.get_width() for bar in shares.patches] == [1, 1, 1]
    assert "100 rows, 7 columns" in report.plot_stages(search)._repr_svg_()


def test_a_pickled_search_still_has_a_report(table):
    search = pickle.loads(
        pickle.dumps(FeatureSearch("ridge", strategy="forward", backend="threads").fit(*table))
    )
    assert "were not worked out" in report.to_html(search)


def test_what_cannot_be_reported(search):
    with pytest.raises(NotFittedError):
        report.to_html(FeatureSearch())
    with pytest.raises(InputError, match="not int"):
        report.plot_sizes(3)
    with pytest.raises(InputError, match="what `assess` returned"):
        report.plot_sizes(search, 0.5)


def test_notebook_display(search, table):
    shown = search._repr_mimebundle_()["text/html"]
    assert "selected 3 of 7 features" in shown
    assert "&lt;script&gt;" in shown
    assert "<script" not in shown
    assert "sk-container" in FeatureSearch()._repr_mimebundle_()["text/html"]
    held_out = assess(search, *table)
    assert f"mean absolute error {-held_out.score:.4f}" in held_out._repr_html_()


def test_nothing_heavy_is_imported_until_used_and_pyplot_never(folder):
    code = (
        "import sys; from featsift import report; assert not {'numpy', 'matplotlib', 'jinja2'} & set(sys.modules);"
        "report.to_html(sys.argv[1]); assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, str(folder)], check=True, timeout=300)
