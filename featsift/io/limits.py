"""How large a table may be, and how much memory is left for it."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from featsift.errors import InputError

MOST_COLUMNS = 5_000_000
BYTES_A_COLUMN = 600  # its name, in the lists and indexes that hold it
MOST_TEXT_BYTES = 16 * 10**9  # of a text file or a workbook, once expanded
MOST_EXPANSION = 2000  # of a compressed file; no real table comes near it
COPIES_IN_USE = 3  # of a table that is searched or scored: itself, some rows, and what a model makes of those

SMALLER = "Use a sample of the rows, fewer columns, or a machine with more memory."

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


class TooLarge(InputError):
    """A table does not fit in memory. `cause` is the message without its remedy."""

    @property
    def cause(self) -> str:
        return str(self).removesuffix(f" {SMALLER}")


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def free_memory() -> int:
    """Bytes that this process may still take, by the machine, its container and its own limit."""
    room = [psutil.virtual_memory().available, *_cgroup_room()]
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            room.append(cap - psutil.Process().memory_info().vms)
    return max(min(room), 0)


def _cgroup_room() -> Iterator[int]:
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        cap_file, used_key = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        inside = Path(own.lstrip("/"))
        for level in (inside, *inside.parents):
            folder = CGROUP_ROOT / controllers / level
            try:
                cap = int((folder / cap_file).read_text())
                # The page cache is left out, since the kernel gives it back.
                used = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
            except (OSError, ValueError):  # no cap at this level
                continue
            yield cap - int(used.get(used_key, 0))


def check_memory(need: float, what: str) -> None:
    free = free_memory()
    if need > free:
        raise TooLarge(
            f"{what} needs about {size_text(need)} of memory, but {size_text(free)} is free. {SMALLER}"
        )


def check_shape(path: str, shape: tuple[int, int], bytes_a_cell: float) -> None:
    n_rows, n_columns = shape
    if n_columns > MOST_COLUMNS:
        raise InputError(f"{path} has {n_columns:,} columns; the limit is {MOST_COLUMNS:,}. Drop some first.")
    need = n_columns * (n_rows * bytes_a_cell + BYTES_A_COLUMN)
    check_memory(need, f"{path} ({n_rows:,} rows by {n_columns:,} columns)")


def check_text_size(path: str, size: float) -> None:
    """For text, which is held whole while it is parsed."""
    if size > MOST_TEXT_BYTES:
        raise InputError(
            f"{path} holds about {size_text(size)} of text; the limit is {size_text(MOST_TEXT_BYTES)}. "
            "Save the table as Parquet, or use a sample of the rows."
        )
    check_memory(2 * size, f"{path} (about {size_text(size)} of text)")
