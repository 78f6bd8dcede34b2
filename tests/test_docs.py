"""The examples in the manual run, and its links lead somewhere."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)


@PAGES
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M):
        exec(compile(example, page.name, "exec"), names)


@PAGES
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", ["api.search", "api.assess", "rankers.ranker", "reducers.reducer"])
def test_docstring_examples_hold(module):
    outcome = doctest.testmod(import_module(f"featsift.{module}"))
    assert outcome.attempted
    assert not outcome.failed


def test_the_sites_menu_has_every_page():
    docs, menu = ROOT / "docs", (ROOT / "mkdocs.yml").read_text().partition("nav:")[2]
    assert {*re.findall(r"[\w/-]+\.md", menu)} == {
        one.relative_to(docs).as_posix() for one in docs.rglob("*.md")
    }
