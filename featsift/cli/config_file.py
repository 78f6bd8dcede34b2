"""--config FILE: a TOML file of options, which those on the command line override."""

import json
import tomllib
from pathlib import Path
from typing import Any

import typer

from featsift.errors import suggestion
from featsift.io.source import LISTS


def read_config(context: typer.Context, path: str | None) -> str | None:
    """Make the file's values the options' defaults. Gives, as JSON, the lists that the command line adds to."""
    if path is None:
        return None
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"{path} cannot be read as TOML: {error}") from None
    options = {
        one.opts[0].removeprefix("--"): one for one in context.command.params if one.opts[0] != "--config"
    }
    defaults: dict[str, Any] = {}
    for key, value in content.items():
        option = options.get(key.replace("_", "-"))
        if option is None:
            raise typer.BadParameter(
                f"{path} has the key {key!r}, which is no option. {suggestion(key, options)}"
            )
        if key == "set" and isinstance(value, dict):
            value = _pairs(value)
        if isinstance(value, dict) or (isinstance(value, list) and not option.multiple):
            raise typer.BadParameter(f"{path}: {key} takes one value, not {value!r}.")
        # As text, a value is checked just as if it were typed: 2.5 is then no whole number.
        words = [str(one) for one in (value if isinstance(value, list) else [value])]
        defaults[str(option.name)] = words if option.multiple else words[0]
    lists = {name: defaults.pop(name, []) for name in ("settings", *LISTS)}
    context.default_map = defaults
    return json.dumps(lists)


def _pairs(table: dict[str, Any], prefix: str = "") -> list[str]:
    """A table within the model's is a value: a mapping from column to constraint, say."""
    pairs = []
    for key, value in table.items():
        if key == "model" and isinstance(value, dict) and not prefix:
            pairs += _pairs(value, "model.")
        else:
            pairs.append(f"{prefix}{key}={value}")
    return pairs
