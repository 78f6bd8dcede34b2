"""Where a table is and how to read it. Imports nothing heavy, since `featsift --help` loads it."""

import os
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from featsift.errors import InputError, suggestion

if TYPE_CHECKING:
    from featsift.data.schema import Schema

FORMATS = (
    "csv",
    "parquet",
    "feather",
    "excel",
    "arff",
    "svmlight",
    "numpy",
    "matlab",
    "h5ad",
    "gct",
    "cls",
    "geo",
)
LISTS = ("include", "exclude", "categorical", "numeric", "missing")  # the options that can be repeated
TASKS = ("classes", "regression", "survival", "ranking")


class Purpose(NamedTuple):
    """What a reader is told besides the user's options. It is never stored."""

    schema: "Schema | None" = None  # of the training table, if these are new rows
    every_row: bool = False  # of a file to score, no row is taken for a total, a title or padding
    columns: tuple[str, ...] | None = None  # the only ones that are needed
    samples: frozenset[str] | None = None  # of a transposed table, the only ones that are needed
    copies: int = 1  # how many times the table must fit in memory


@dataclass(frozen=True)
class TableSource:
    """A file and every option about it. `TableSource(**json)` undoes `dataclasses.asdict`."""

    path: str
    target: str | None = None
    task: str | None = None
    group: str | None = None
    weight: str | None = None
    time: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    labels: str | None = None
    key: str | None = None
    transpose: bool = False
    target_row: int | None = None
    name_columns: int | None = None
    format: str | None = None
    sheet: str | None = None
    header_row: int | None = None  # counted from 1; 0 for none
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    event: str | None = None
    offset: str | None = None
    purpose: ClassVar[Purpose] = Purpose()

    def __post_init__(self) -> None:
        for name in LISTS:
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        for name, choices in (("task", TASKS), ("format", FORMATS), ("decimal", (".", ","))):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise InputError(f"--{name} cannot be {value!r}. {suggestion(value, choices)}")
        if self.task and (self.task == "survival") != bool(self.event):
            raise InputError(
                f"--event makes a survival target, but --task, the model or the metric is for {self.task}. "
                "Leave one of them out."
                if self.event
                else "A survival target needs two columns. Give --target TIME --event COL."
            )
        if self.key and not self.labels:
            raise InputError("--key names the column that joins a second table. Give it with --labels FILE.")
        if not self.transpose and (self.target_row or self.name_columns is not None):
            raise InputError("--target-row and --name-columns are for features in rows. Add --transpose.")

    def given(self, **purpose: Any) -> "TableSource":
        """A copy with these fields of its Purpose changed."""
        options = {one.name: getattr(self, one.name) for one in fields(TableSource)}
        return _WithPurpose(**options, purpose=self.purpose._replace(**purpose))

    def read_by(self, schema: "Schema") -> "TableSource":
        return replace(self, decimal=schema.decimal).given(schema=schema)

    def resolved(self) -> "TableSource":
        """A copy that means the same from any working directory."""

        def absolute(specs: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(_absolute(spec) if is_file_of_names(spec) else spec for spec in specs)

        return replace(
            self,
            path=_absolute(self.path),
            labels=self.labels and _absolute(self.labels),
            include=absolute(self.include),
            exclude=absolute(self.exclude),
            categorical=absolute(self.categorical),
            numeric=absolute(self.numeric),
        )

    @property
    def own_key(self) -> str | None:
        """The part of --key OURS=THEIRS that is about the main file."""
        return self.key and self.key.partition("=")[0]

    @property
    def files(self) -> tuple[str, ...]:
        """Everything that is read, and so must never be overwritten."""
        lists = filter(is_file_of_names, self.include + self.exclude + self.categorical + self.numeric)
        return (self.path, *filter(None, [self.labels]), *lists)


@dataclass(frozen=True)
class _WithPurpose(TableSource):
    purpose: Purpose = TableSource.purpose  # type: ignore[misc]


def is_uri(path: str) -> bool:
    return "://" in path


def is_file_of_names(spec: str) -> bool:
    """A bare word is a column, even if a file of that name happens to lie in the working directory."""
    return ("." in spec or os.sep in spec) and os.path.isfile(spec)


def _absolute(path: str) -> str:
    return path if is_uri(path) else os.path.abspath(os.path.expanduser(path))
