"""From the words of --set, --stage, --model and --feature-groups to objects."""

import ast
import csv
import os
import re
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline

from featsift.api.ranker import Ranker
from featsift.api.reducer import Reducer
from featsift.data.names import Names, lines_of
from featsift.data.source import TableSource
from featsift.data.table import Table, load_table
from featsift.errors import InputError, suggestion
from featsift.rankers import RANKERS
from featsift.reducers import REDUCERS

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
# Settings that name columns stay text, even "1100.0".
_TEXT_SETTINGS = ("start", "ranking", "key", "table")


def parse_settings(pairs: Sequence[str], option: str = "--set") -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise InputError(f"{option} takes settings as KEY=VALUE, such as k=10, not {pair!r}.")
        try:
            settings[key] = text if key in _TEXT_SETTINGS else ast.literal_eval(text)
        except (ValueError, SyntaxError):
            settings[key] = _WORDS.get(text.lower(), text)
    return settings


def load_object(spec: str, option: str) -> Any:
    """`module:object`, where the object is an estimator, or a class or function that makes one."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = resolve_name(spec)
        made = found() if isinstance(found, type) or not hasattr(found, "fit") else found
        return clone(made)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"{option} {spec} gives no estimator ({error}). Name a module that Python can import from here, and "
            "in it an estimator, or a class or function that makes one without arguments."
        ) from None


def make_ranker(name: str, settings: dict[str, Any]) -> Ranker:
    ranker = Ranker(name).set_params(**settings)
    ranker._method()  # a wrong name or setting is refused before any work
    ranker._check_parameters()
    return ranker


def make_reducer(name: str, settings: dict[str, Any]) -> Reducer:
    settings = {
        "n_components" if key in ("k", "components") else key: value for key, value in settings.items()
    }
    if isinstance(settings.get("table"), str):
        source = TableSource(settings["table"], categorical=(settings["key"],) if "key" in settings else ())
        settings["table"] = load_table(source, need_target=False).data.X
    reducer = Reducer(name).set_params(**settings)
    reducer._method()
    return reducer


def _split_stage(spec: str) -> list[tuple[str, dict[str, Any]]]:
    branches = []
    for branch in re.split(r"\+(?=\s*[^\W\d])", spec):  # not the + of 1e+5
        name, *settings = re.split(r":(?=\s*\w+\s*=)", branch.strip(), maxsplit=1)
        pairs = re.split(r",(?=\s*\w+\s*=)", settings[0]) if settings else []
        branches.append((name, parse_settings(pairs, "--stage")))
    return branches


def key_columns(specs: Sequence[str]) -> tuple[str, ...]:
    """The columns that stages use as keys: they look like IDs, but must not be set aside."""
    return tuple(settings["key"] for spec in specs for _, settings in _split_stage(spec) if "key" in settings)


def make_stages(specs: Sequence[str]) -> Pipeline | None:
    steps: list[tuple[str, Any]] = []
    for spec in specs:
        branches = [(f"branch{place + 1}", _make_stage(*one)) for place, one in enumerate(_split_stage(spec))]
        steps.append(
            (f"stage{len(steps) + 1}", branches[0][1] if len(branches) == 1 else FeatureUnion(branches))
        )
    return Pipeline(steps) if steps else None


def _make_stage(name: str, settings: dict[str, Any]) -> Any:
    if name in RANKERS:
        return make_ranker(name, settings)
    if name in REDUCERS:
        return make_reducer(name, settings)
    if name == "passthrough":
        return name
    if ":" not in name or name.partition(":")[0] in [*RANKERS, *REDUCERS]:
        hint = suggestion(name, [*RANKERS, *REDUCERS])
        raise InputError(f"Unknown stage {name!r}. {hint} Write it as NAME:KEY=VALUE, or module:object.")
    stage = load_object(name, "--stage")
    try:
        return stage.set_params(**settings)
    except ValueError as error:
        raise InputError(f"--stage {name}: {error}") from None


def read_feature_groups(path: str, table: Table) -> list[list[str]]:
    """Lines of a column and its group, with or without a header."""
    if not os.path.isfile(path):
        raise InputError(f"--feature-groups: there is no file {path}. Check the path.")
    lines = lines_of(path)
    names, groups = Names([*table.data.names, *table.set_aside]), dict[str, list[str]]()
    delimiter = next((one for one in "\t;," if lines and one in lines[-1]), " ")
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)):
        if not any(cells) or (number == 0 and not names.alike(cells[0])):
            continue
        if len(cells) < 2:
            raise InputError(
                f"{path}: the line {lines[number]!r} needs a column and its group, such as age,basics."
            )
        name = names.one(cells[0].strip(), "--feature-groups")
        if name not in table.set_aside and cells[1].strip():
            groups.setdefault(cells[1].strip(), []).append(name)
    if not groups:
        raise InputError(
            f"{path} puts no feature in a group. Give lines of a column and its group: age,basics."
        )
    return list(groups.values())


def make_bands(width: int, table: Table) -> list[list[str]]:
    names = [name for name in table.data.names if name not in table.include]
    return [names[first : first + width] for first in range(0, len(names), width)]
