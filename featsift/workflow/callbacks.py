"""Telling a run's events to its callbacks, on the thread that drives it."""

import warnings
from collections.abc import Sequence

import numpy as np

from featsift.engine.budget import Interruption
from featsift.errors import one_line
from featsift.events import Callback, Event, Phase, Progress


class Callbacks:
    def __init__(self, callbacks: Sequence[Callback] = (), interruption: Interruption | None = None) -> None:
        self._callbacks, self._interruption = callbacks, interruption or Interruption()
        self._phase, self._failed = "", set[int]()
        self._asked_to_stop = self._is_searching = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.phase(event.phase)
        for place, callback in enumerate(self._callbacks):
            try:
                reply = callback(event)
            except Exception as error:  # a tracker that is down must not cost the search
                if place not in self._failed:
                    name = getattr(callback, "__name__", type(callback).__name__)
                    warnings.warn(
                        f"The callback {name} failed; the run went on. {one_line(error)}", stacklevel=2
                    )
                self._failed.add(place)
            else:
                self._asked_to_stop |= isinstance(reply, bool | np.bool_) and bool(reply)
        # Until the search has begun, as in a stage, there would be no answer to keep.
        self._is_searching |= not isinstance(event, Phase)
        if self._asked_to_stop and self._is_searching:
            self._interruption.stop()

    def phase(self, name: str) -> None:
        if name != self._phase:
            self._phase = name
            self(Phase(name))

    def count(self, done: int, total: int) -> None:
        """Of subsets, within the present phase."""
        self(Progress(self._phase or "Scoring all features", done, total, "subsets"))
