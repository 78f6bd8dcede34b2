"""From a file, compressed or not and in any encoding, to UTF-8 with plain line ends."""

import lzma
import os
import zipfile
from typing import IO, Any

import chardet
import pyarrow as pa

from featsift.errors import InputError, listing
from featsift.io.limits import MOST_EXPANSION, check_text_size, size_text

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
COMPRESSED = (*CODECS, ".xz", ".zip")
# A few accents among numbers are too little to tell single-byte encodings apart, so only one is offered.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
OPENING_BYTES = 1 << 16
CHUNK_BYTES = 1 << 25


def read_text(path: str, encoding: str | None = None) -> tuple[bytes, list[str]]:
    """The text as UTF-8, and notes for the user."""
    data = _read_bytes(path)
    telling = OPENING_BYTES if data.isascii() else len(data)  # the one accent may be on the last line
    used = encoding or chardet.detect(data, include_encodings=ENCODINGS, max_bytes=telling)["encoding"]
    if used is None:
        raise InputError(
            f"{path} is not text. Name its format with --format, or its encoding with --encoding."
        )
    try:
        if not (used.lower() == "utf-8" and data.isascii()):  # which spares two copies
            data = data.decode(used).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {used} ({error}). Give the right --encoding.") from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    guessed = not encoding and not used.lower().startswith("utf") and not data.isascii()
    return data, [f"{path} was read as {used}. If letters look wrong, give --encoding."] if guessed else []


def opening_of(path: str) -> bytes:
    """The first bytes of a file, once unpacked."""
    with open(path, "rb") as file, _unpacked(path, file) as stream:
        return stream.read(OPENING_BYTES)


def _read_bytes(path: str) -> bytes:
    """The whole size is projected from the part read, so a huge file is refused after its first chunk."""
    packed_size, chunks, size = os.path.getsize(path), [], 0
    with open(path, "rb") as file, _unpacked(path, file) as stream:
        if stream is file:
            check_text_size(path, packed_size)
            return file.read()
        while chunk := stream.read(CHUNK_BYTES):
            size += len(chunk)
            expansion = size / file.tell()
            check_text_size(path, expansion * packed_size)
            if size > CHUNK_BYTES and expansion > MOST_EXPANSION:
                raise InputError(
                    f"{path} expands to {size_text(expansion * packed_size)} or more; the limit is "
                    f"{MOST_EXPANSION:,} times its own size. If it really is a table, unpack it first."
                )
            chunks.append(chunk)
    return b"".join(chunks)


def _unpacked(path: str, file: IO[bytes]) -> Any:
    """A stream of what `file` holds, which is `file` itself unless its suffix says that it is compressed."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix in CODECS:
        return pa.CompressedInputStream(file, CODECS[suffix])
    if suffix != ".zip":
        return lzma.LZMAFile(file) if suffix == ".xz" else file
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files ({listing(names)}). Unpack it and name the table.")
    return archive.open(names[0])
