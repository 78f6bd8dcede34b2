"""Rules of docs/architecture.md that import-linter cannot hold."""

import re
from pathlib import Path

import featsift

ROOT = Path(featsift.__file__).parent
SOURCES = {path.relative_to(ROOT): path.read_text(encoding="utf-8") for path in ROOT.rglob("*.py")}
KIND_OF_TARGET = re.compile(
    r"(?<!for )\btask (==|!=|in |not in )|(==|!=) \(?[\w.]*\btask\b|isinstance\([^)]*Target\b"
    r"|type\([\w.]*target\) (not )?in"
    r"|\b(classes|strata) is (not )?None|(if|and|or|not) len\([\w.]*classes\)(:|\)|$| else)|estimator_type =="
)


def lines_outside(package, pattern):
    return [
        f"{path}: {line.strip()}"
        for path, text in SOURCES.items()
        if path.parts[0] != package
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def test_few_lines_ask_what_kind_the_target_is():
    found = lines_outside("data", KIND_OF_TARGET)
    assert 0 < len(found) <= 15, "\n".join(found)


def test_only_the_store_names_a_format():
    pattern = r"(?i)format[ _]\d|\[.format.\]|\b0\.1\.0\b"
    assert lines_outside("store", pattern) == []
    assert {line.split(":")[0] for line in lines_outside("", r"(?i)format[ _][12]")} == {"store/migrate.py"}
