"""Tell which column of a table holds what."""

import re
import shlex
from collections.abc import Iterable, Sequence

from landrace.data.sources.names import plain_name
from landrace.util.errors import InputError

IMAGE_NAMES = re.compile(
    r"(image|img|file|photo|picture)s?(id|name|path|file|filename|url)?s?|(rel(ative)?)?path|id"
)
LABEL_NAMES = re.compile(
    r"(true|image|class|disease)?(label|class|category|disease|species)(s|es|name|id|idx|index)?"
    r"|diagnosis|target|y|choices?|tags?|condition|groundtruth|(scientific|common)name"
)
SPLIT_NAMES = re.compile(r"(data)?(split|set|subset|partition)|is(val|valid|validation|test|train)")
FOLD_NAMES = re.compile(r"(k|cv)?fold(id|no|number)?")
GROUP_NAMES = re.compile(
    r"(group|leaf|plant|field|plot)(id|no|nr|num|number|code)?"
    r"|(tree|specimen|individual|observation|patient|lesion)(id|no|nr|num|number|code)"
)
BOX_NAMES = re.compile(
    r"[xy](min|max|center|centre)|bbox(es)?|boxes|objects|(rectangle|polygon)labels"
)
_LESS_SURE = re.compile(
    r"choices?|tags?|condition|(scientific|common)name"
    r"|(tree|specimen|individual|observation|patient|lesion)\w+"
)
NO_NAMES = re.compile(r"(?!)")


class UnmatchedSettingError(InputError):
    """A setting names a column, a pattern or a file that this data does not have."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


def is_named(column: str, usual: re.Pattern[str]) -> bool:
    return bool(usual.fullmatch(plain_name(column)))


def choices(setting: str, values: Iterable[str]) -> str:
    """Flags that can be pasted onto the command, such as `--set fold=0 or --set fold=1`."""
    return " or ".join(f"--set {shlex.quote(f'{setting}={value}')}" for value in list(values)[:12])


def ambiguous(where: object, role: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{where}: the {role} could be in any of these columns: {', '.join(names)}. "
        f"Choose with {choices(f'{role}_column', names)}"
    )


def no_such_column(where: object, role: str, chosen: str, header: Iterable[str]) -> InputError:
    return UnmatchedSettingError(
        f"{role}_column",
        f"{where} has no column {chosen}, which {role}_column names. "
        f"Its columns are: {', '.join(filter(None, header))}.",
    )


def columns_named(header: Sequence[str], chosen: str | None, usual: re.Pattern[str]) -> list[int]:
    """The columns that have the name that the user chose, or else a usual name."""
    wanted = re.compile(re.escape(plain_name(chosen))) if chosen else usual
    return [index for index, name in enumerate(header) if name and is_named(name, wanted)]


def plainest(header: Sequence[str], found: list[int]) -> list[int]:
    """Beside `label` or `plot`, a column such as `condition` or `observation_id` is no rival."""
    return [index for index in found if not is_named(header[index], _LESS_SURE)] or found


def pick_column(
    where: object, header: Sequence[str], role: str, chosen: str | None, usual: re.Pattern[str]
) -> int | None:
    """The only one of `columns_named`, if there is any."""
    found = plainest(header, columns_named(header, chosen, usual))
    if len(found) > 1:
        raise ambiguous(where, role, [header[index] for index in found])
    return found[0] if found else None


def is_required(chosen: str | None) -> bool:
    """Whether a setting names a column. `none` says that there is none."""
    return chosen is not None and chosen.lower() != "none"
