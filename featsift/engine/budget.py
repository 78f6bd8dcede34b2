"""When a search must stop."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType

NO_SIGNAL = 0


@dataclass
class Interruption:
    """The signal that asked for a stop, if one has. Searches that run side by side share one."""

    number: int | None = None
    at: float = 0.0

    def request(self, number: int) -> None:
        self.number, self.at = number, time.monotonic()

    def stop(self) -> None:
        """Without a signal, so the answer may take its time."""
        if self.number is None:
            self.request(NO_SIGNAL)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Meanwhile Ctrl-C and SIGTERM end a search at a safe point; a second signal ends it at once."""

        def handle(number: int, frame: FrameType | None) -> None:
            if self.number and time.monotonic() - self.at > 0.2:  # a wrapper may pass it on too
                raise KeyboardInterrupt
            self.request(number)

        main = threading.current_thread() is threading.main_thread()
        numbers = [
            one for one in (signal.SIGINT, signal.SIGTERM) if main and signal.getsignal(one) is not None
        ]
        before = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@dataclass
class Budget:
    max_evals: int | None = None
    deadline: float | None = None  # by time.monotonic
    interruption: Interruption = field(default_factory=Interruption)

    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - time.monotonic()

    def over(self, early: float = 0.0, patience: float = 0.0) -> str | None:
        """Why to stop now, if so: `early` seconds before the deadline, or `patience` after a signal."""
        if self.interruption.number is not None and time.monotonic() >= self.interruption.at + patience:
            return "interrupted"
        return "max_time" if self.seconds_left() <= early else None
