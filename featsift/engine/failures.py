"""When a subset fails because its workers died, and which recorded failures a resumed run may believe."""

import re

_MOST_CRASHES = 3
_TIMED_OUT = re.compile(r"It took longer than eval_timeout \((.+) s\)\.")


def after_deaths(deaths: int, seconds: float, eval_timeout: float | None) -> str | None:
    """Why the subset fails, or None if it gets another try. The last try took `seconds`."""
    if eval_timeout is not None and seconds >= eval_timeout and deaths >= 2:
        return f"It took longer than eval_timeout ({eval_timeout:g} s)."
    return f"Its worker process died {deaths} times: the model crashed." if deaths >= _MOST_CRASHES else None


def still_holds(error: str, eval_timeout: float | None) -> bool:
    """Any failure but a timeout under a shorter limit."""
    timed_out = _TIMED_OUT.fullmatch(error)
    return not timed_out or (eval_timeout is not None and float(f"{eval_timeout:g}") <= float(timed_out[1]))
