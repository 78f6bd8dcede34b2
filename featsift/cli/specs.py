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

from featsift.errors import InputError, suggestion
from featsift.io.names import Names, lines_of
from featsift.io.source import TableSource
from featsift.io.table import Table, load_table
from featsift.models import explaining_libraries
from featsift.models.adapters.estimators import fresh_copy
from featsift.rankers import RANKERS
from featsift.rankers.ranker import Ranker
from featsift.reducers import REDUCERS
from featsift.reducers.reducer import Reducer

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
    if os.getcwd() not in sys.path and spec.split(":")[0].split(".")[0] not in sys.modules:
        sys.path.append(os.getcwd())
    try:
        with explaining_libraries():
            found = resolve_name(spec)
            made = found() if isinstance(found, type) or not hasattr(found, "fit") else found
        return fresh_copy(made) if hasattr(made, "get_params") else clone(made)  # which says what is wrong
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
    settings = _with_tables(settings)
    reducer = Reducer(name).set_params(**settings)
    reducer._method()
    return reducer


def _nested(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The reducer refuses whatever else is given."""
    given = settings.get("nested")
    return (
        {name: one for name, one in given.items() if isinstance(one, dict)} if isinstance(given, dict) else {}
    )


def _with_tables(settings: dict[str, Any]) -> dict[str, Any]:
    """With each table's file read, nested ones too. Keys are read as text, so that they match."""
    if nested := _nested(settings):
        settings = settings | {
            "nested": settings["nested"] | {name: _with_tables(one) for name, one in nested.items()}
        }
    if isinstance(settings.get("table"), str):
        keys = tuple(one["key"] for one in [settings, *nested.values()] if "key" in one)
        table = load_table(TableSource(settings["table"], categorical=keys), need_target=False)
        settings = settings | {"table": table.data.X}
    return settings


def _split_stage(spec: str) -> list[tuple[str, dict[str, Any]]]:
    branches = []
    for branch in re.split(r"\+(?=\s*[^\W\d])", spec):  # not the + of 1e+5
        name, *settings = re.split(r":(?=\s*\w+\s*=)", branch.strip(), maxsplit=1)
        pairs = re.split(r",(?=\s*\w+\s*=)", settings[0]) if settings else []
        branches.append((name, parse_settings(pairs, "--stage")))
    return branches


def stage_names(specs: Sequence[str]) -> list[str]:
    return [name for spec in specs for name, _ in _split_stage(spec)]


def key_columns(specs: Sequence[str]) -> tuple[str, ...]:
    """The columns that stages use as keys: they look like IDs, but must not be set aside."""
    stages = [settings for spec in specs for _, settings in _split_stage(spec)]
    inner = [one for settings in stages if "table" not in settings for one in _nested(settings).values()]
    return tuple(one["key"] for one in [*stages, *inner] if "key" in one)


def stage_tables(specs: Sequence[str]) -> list[str]:
    """The files that stages read."""

    def within(settings: dict[str, Any]) -> list[str]:
        inner = [name for one in _nested(settings).values() for name in within(one)]
        return [settings["table"], *inner] if "table" in settings else inner

    return [name for spec in specs for _, settings in _split_stage(spec) for name in within(settings)]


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


def _pairs(path: str, option: str, example: str) -> list[tuple[str, str]]:
    """The first two cells of each line that has any."""
    if not os.path.isfile(path):
        raise InputError(f"{option}: there is no file {path}. Check the path.")
    lines = lines_of(path)
    delimiter = next((one for one in "\t;," if lines and one in lines[-1]), " ")
    rows = [cells for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if any(cells)]
    for cells in rows[1:] or rows:
        if len(cells) < 2:
            raise InputError(f"{path}: the line {cells[0]!r} needs {example}.")
    return [(cells[0].strip(), cells[1].strip() if cells[1:] else "") for cells in rows]


def read_feature_groups(path: str, table: Table) -> dict[str, list[str]]:
    """Lines of a column and its group, with or without a header."""
    names, groups = Names([*table.data.names, *table.set_aside]), dict[str, list[str]]()
    pairs = _pairs(path, "--feature-groups", "a column and its group, such as age,basics")
    for column, group in pairs[bool(pairs and not names.alike(pairs[0][0])) :]:
        name = names.one(column, "--feature-groups")
        if name not in table.set_aside and group:
            groups.setdefault(group, []).append(name)
    if not groups:
        raise InputError(
            f"{path} puts no feature in a group. Give lines of a column and its group: age,basics."
        )
    return groups


def read_costs(path: str, table: Table, groups: dict[str, list[str]]) -> dict[str, float]:
    """Lines of a column or group and its cost, with or without a header."""
    names, costs = Names([*table.data.names, *table.set_aside]), dict[str, float]()
    for number, (key, text) in enumerate(
        _pairs(path, "--costs", "a column or group and its cost, such as age,2.5")
    ):
        try:
            if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):  # a thousand, or a decimal comma?
                raise ValueError
            cost = float(text.replace(",", "."))
        except ValueError:
            if number == 0 and key not in groups and not names.alike(key):
                continue
            raise InputError(
                f"{path}: the cost of {key!r} is {text!r}. Write a plain number, such as 2.5."
            ) from None
        name = key if key in groups else names.one(key, "--costs")
        if name in costs:
            raise InputError(f"{path} gives {name!r} two costs. Keep one.")
        if name in groups or name not in table.set_aside:
            costs[name] = cost
    if not costs:
        raise InputError(
            f"{path} gives no feature a cost. Give lines of a column or group and its cost: age,2.5."
        )
    return costs


def make_bands(width: int, table: Table) -> list[list[str]]:
    names = [name for name in table.data.names if name not in table.include]
    return [names[first : first + width] for first in range(0, len(names), width)]
