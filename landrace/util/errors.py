"""Failures that landrace explains in one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class LandraceError(Exception):
    """The work could not be done. The command exits with status 1."""


class InputError(LandraceError, ValueError):
    """A mistake in a flag, file or folder. The command exits with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows 'unknown name': the nearest name, or all of them."""
    names = sorted(known)
    close = get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def last_line(error: BaseException) -> str:
    """The cause, without the traceback that Ray puts before it."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


def check_format(what: object, found: object, supported: int) -> None:
    """Refuse any format but the supported one, so migrate an earlier one before calling."""
    if str(found) != str(supported):
        raise InputError(
            f"{what} has format {found}, and this landrace reads format {supported}. "
            "Upgrade landrace to open it."
        )
