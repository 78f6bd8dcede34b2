"""Errors that are the environment's, such as a lack of memory. They say nothing about a subset or a model."""

import errno
import re

from featsift.errors import InputError, RunError, one_line

MEMORY, DISK, TIME = "memory", "disk space", "time"

_ERRNOS = {errno.ENOMEM: MEMORY, errno.ENOSPC: DISK, errno.EDQUOT: DISK}
# Compiled libraries raise their own classes, and journals hold only text.
_SPELLINGS = {
    MEMORY: r"MemoryError\b|bad[_ ]alloc|\bout[ _]?of[ _]?memory|(?:not enough|insufficient) memory"
    r"|(?:cannot|can't|could not|unable to|failed to) allocate|(?:malloc|allocation)(?:\(\))?(?: of .{1,40})? fail"
    r"|ErrorMemoryAllocation|ALLOC_FAILED|OOM when allocating|can't start new thread|paging file is too small"
    r"|ObjectStoreFullError|unexpectedly terminated.*SIGKILL",
    DISK: r"No space left on device|Disk quota exceeded|not enough space on the disk|disk is full|OutOfDiskError",
    TIME: r"^TimeoutError\b",
}
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")  # a column's name or a cell may say anything


class Shortage(Exception):
    """A task ran out of `what`, and may do better later or beside fewer others."""

    def __init__(self, what: str, detail: str) -> None:
        super().__init__(what, detail)
        self.what, self.detail = what, detail


def shortage_in(line: str) -> str | None:
    """What ran out, by an error's line of the form "Class: message"."""
    line = _QUOTED.sub("", line)
    return next((what for what, spelling in _SPELLINGS.items() if re.search(spelling, line, re.I)), None)


def shortage_behind(error: BaseException | None) -> Shortage | None:
    """In the error, or in those that led to it."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        if isinstance(error, Shortage):
            return error
        line = one_line(error).strip()
        is_ours = isinstance(error, InputError | RunError)  # explained already
        if not is_ours and (what := _by_class(error) or shortage_in(line)):
            return Shortage(what, line[:300].removesuffix(":"))
        seen.append(error)
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return None


def _by_class(error: BaseException) -> str | None:
    if isinstance(error, MemoryError):
        return MEMORY
    if isinstance(error, TimeoutError):
        return TIME
    return _ERRNOS.get(error.errno or 0) if isinstance(error, OSError) else None


def raise_if_shortage(error: BaseException) -> None:
    """Call it first wherever a model's error is caught. The engine then tries the task again."""
    if shortage_behind(error):
        raise error
