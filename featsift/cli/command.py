"""What every command gets: shared option sets, and faults turned into one message and an exit status."""

import inspect
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from typing import Annotated, Any, get_args, get_origin

import typer

from featsift.errors import InputError, RunError
from featsift.printing import printable

INTERRUPTED = 130


def say(label: str, message: object) -> None:
    print(f"{label}: {printable(' '.join(str(message).splitlines()))}", file=sys.stderr)


def command(function: Callable[..., str]) -> Callable[..., None]:
    """A parameter annotated `Annotated[T, option_set]` stands for all the parameters of that function or class.

    The command returns its output. Whatever is printed meanwhile, by a model say, goes to standard error.
    """
    own: list[inspect.Parameter] = []
    option_sets = {}
    for parameter in inspect.signature(function).parameters.values():
        maker = get_args(parameter.annotation)[1] if get_origin(parameter.annotation) is Annotated else None
        if callable(maker):
            option_sets[parameter.name] = maker
            own += inspect.signature(maker).parameters.values()
        else:
            own.append(parameter)

    @wraps(function)
    def run(**given: Any) -> None:
        try:
            with warnings.catch_warnings(), redirect_stdout(sys.stderr):
                warnings.showwarning = lambda message, *_, **__: say("Warning", message)
                for name, maker in option_sets.items():
                    given[name] = maker(
                        **{key: given.pop(key) for key in inspect.signature(maker).parameters}
                    )
                output = function(**given)
        except (InputError, RunError) as error:
            say("Error", error)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
        except KeyboardInterrupt as stop:
            print(*stop.args, end="\n" if stop.args else "")  # the best so far, if there is one
            raise typer.Exit(INTERRUPTED) from None
        print(output)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return run
