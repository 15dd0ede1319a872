from collections.abc import Iterable
from difflib import get_close_matches

from .terminal import printable


class InputError(ValueError):
    """A fault in what the user gave us. The commands print it without a traceback."""

    def __str__(self) -> str:
        return printable(super().__str__())


def did_you_mean(name: str, choices: Iterable[str], most_listed: int = 25) -> str:
    """A sentence that offers the closest choices, or else the first few."""
    choices = list(choices)
    if close := get_close_matches(name, choices):
        return f'Did you mean {" or ".join(map(repr, close))}?'
    more = ', ...' if len(choices) > most_listed else ''
    return f'The choices are: {", ".join(choices[:most_listed]) or "none"}{more}.'


def check_choice(what: str, name: str, choices: Iterable[str]) -> None:
    if name not in choices:
        raise InputError(f'Unknown {what} {name!r}. {did_you_mean(str(name), choices)}')
