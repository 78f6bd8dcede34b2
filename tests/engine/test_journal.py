import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featsift.errors import InputError
from featsift.store.journal import Journal, request_key

KEYS = [request_key("request", np.array([number])) for number in range(3)]


def batch(number):
    return pa.record_batch([[float(number)] * (number + 1)], ["numbers"])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A journal of three frames, and where each ends."""
    path = tmp_path_factory.mktemp("journal") / "journal.bin"
    journal, ends = Journal(path), []
    for number, key in enumerate(KEYS):
        journal.append(key, batch(number))
        ends.append(path.stat().st_size)
    journal.close()
    return path, path.read_bytes(), ends


def recalled(path):
    journal = Journal(path, durable=False)
    found = [journal.recall(key) for key in KEYS]
    journal.close()
    return found


def test_cut_at_any_byte_it_keeps_the_whole_frames_and_can_be_continued(written):
    path, content, ends = written
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        expected = [[batch(number)] if end <= length else [] for number, end in enumerate(ends)]
        journal = Journal(path, durable=False)
        journal.append(KEYS[0], batch(7))
        journal.close()
        assert recalled(path) == [[*expected[0], batch(7)], *expected[1:]]


def test_a_tail_of_zeros_is_dropped(written):
    path, content, ends = written
    path.write_bytes(content[: ends[1] + 50].ljust(len(content) + 4096, b"\0"))
    assert recalled(path) == [[batch(0)], [batch(1)], []]


@given(data=st.data())
def test_a_flipped_bit_before_the_last_frame_is_refused_and_nothing_is_cut(written, data):
    path, content, ends = written
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, ends[1] - 1))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(damaged)
    with pytest.raises(InputError, match=r"journal\.bin is damaged at byte"):
        Journal(path)
    assert path.read_bytes() == damaged
