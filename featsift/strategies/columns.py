"""The type of a setting that lists columns by name or position."""

from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator


def _as_list(columns: Any) -> Any:
    if isinstance(columns, str):  # from `--set start=age,income`
        return columns.split(",")
    if isinstance(columns, int):
        return [columns]
    return columns.tolist() if hasattr(columns, "tolist") else columns


def _not_a_mask(column: Any) -> Any:
    if isinstance(column, bool):
        raise ValueError("give names or positions, not a mask")
    return column


Columns: TypeAlias = Annotated[
    list[Annotated[int | str, BeforeValidator(_not_a_mask)]] | None, BeforeValidator(_as_list)
]
