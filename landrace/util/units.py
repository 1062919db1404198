"""Budgets and quantities, as people type them and as they are shown."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from landrace.util.errors import InputError

_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
COUNT_UNITS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9}
BYTE_UNITS = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
MILLISECOND_UNITS = {"": 1.0, "ms": 1.0, "s": 1e3}


class Spent(NamedTuple):
    """What a run has used, in each unit that a budget can have."""

    seconds: float = 0.0
    gpu_seconds: float = 0.0
    epochs: int = 0


def _seconds(plain: str) -> float:
    """Not a number, if the text is no time."""
    if len(plain) >= 40 or not re.fullmatch(rf"(?:{_NUMBER}[a-z]+)+", plain):
        return math.nan
    parts = re.findall(rf"{_NUMBER}([a-z]+)", plain)
    return sum(float(number) * _SECONDS.get(unit, math.nan) for number, unit in parts)


def parse_duration(text: object) -> float:
    """The seconds of a time such as `1h30m`."""
    if (seconds := _seconds(str(text).lower().replace(" ", ""))) > 0:
        return seconds
    raise InputError(f"{text!r} is not a time. Write it like 15m, 2h or 1h30m.")


@dataclass(frozen=True)
class Budget:
    """What a search may spend over all its starts: wall time, GPU time, or epochs."""

    amount: float
    unit: Literal["seconds", "gpu_seconds", "epochs"]

    @classmethod
    def parse(cls, text: str) -> "Budget":
        """Read a budget such as `15m`, `1h30m`, `20gpuh` or `300epochs`."""
        plain = text.lower().replace(" ", "")
        if (match := re.fullmatch(r"(\d{1,9})epochs?", plain)) and int(match[1]):
            return cls(int(match[1]), "epochs")
        time, on_gpus = re.subn(r"(?<=\d)[-_]?gpu[-_]?", "", plain, count=1)
        if (seconds := _seconds(time)) > 0:
            return cls(seconds, "gpu_seconds" if on_gpus else "seconds")
        raise InputError(
            f"{text!r} is not a budget. Write it like 15m, 2h, 1h30m, 20gpuh or 300epochs."
        )

    @property
    def timed(self) -> bool:
        return self.unit != "epochs"

    def used(self, spent: Spent) -> float:
        return float(getattr(spent, self.unit))

    def pace(self, gpus: int) -> int:
        """How much of a timed budget a second takes."""
        return max(1, gpus) if self.unit == "gpu_seconds" else 1

    def __str__(self) -> str:
        if self.unit == "gpu_seconds":
            return f"{self.amount / 3600:g}gpuh"
        return duration(self.amount) if self.timed else f"{self.amount:.0f}epochs"


def duration(seconds: float) -> str:
    """Such as 1h30m, which is also valid as a budget."""
    whole = max(0, round(seconds))
    parts = zip((whole // 3600, whole // 60 % 60, whole % 60), "hms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def parse_quantity(value: object, units: dict[str, float], example: str) -> float:
    """A number above zero with a suffix from `units`, such as `3M`. An error shows `example`."""
    text = re.sub(r"[ _]|,(?=\d{3}\b)", "", str(value).lower())
    match = re.fullmatch(rf"({_NUMBER}(?:e\+?\d\d?)?)([a-z]*)", text)
    if not match or match[3] not in units or not float(match[1]):
        raise InputError(f"{value!r} is not understood. Write it like {example}")
    return float(match[1]) * units[match[3]]


def compact(count: float) -> str:
    """A count to three digits, such as `11.2M`."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.3g}{letter}"
    return f"{count:.0f}"
