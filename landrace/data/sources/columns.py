"""Tell which column of a table holds what."""

import re
from collections.abc import Collection, Sequence

from landrace.util.errors import InputError

IMAGE_NAMES = frozenset(
    "image images img imageid imgid imagename imagepath imagefile imgpath imgname file filename "
    "filepath filepaths fileid path photo picture id".split()
)
LABEL_NAMES = frozenset(
    "label labels class classes classname classid labelname labelid category disease diagnosis "
    "target species y".split()
)
SPLIT_NAMES = frozenset("split set subset dataset partition".split())
GROUP_NAMES = frozenset("group groupid leaf leafid plant plantid field fieldid plot plotid".split())


class NotATableError(InputError):
    """The file does not list images with labels."""


class UnmatchedSettingError(InputError):
    """A setting names a column or a pattern that this data does not have."""

    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


def plain_name(name: str) -> str:
    """A column's name in lower case, without spaces or punctuation: `Image ID` is `imageid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def ambiguous(where: object, role: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{where}: the {role} could be in any of these columns: {', '.join(names)}. "
        f"Choose with --set {role}_column=NAME."
    )


def pick_column(
    where: object, header: Sequence[str], role: str, chosen: str | None, usual: Collection[str]
) -> int | None:
    """The column that the user chose, or the only one with a usual name. `none` picks none."""
    wanted = {plain_name(chosen)} if chosen else usual
    found = [index for index, name in enumerate(header) if plain_name(name) in wanted]
    if len(found) > 1:
        raise ambiguous(where, role, [header[index] for index in found])
    if chosen and not found and chosen.lower() != "none":
        raise UnmatchedSettingError(
            f"{role}_column",
            f"{where} has no column {chosen}, which {role}_column names. "
            f"Its columns are: {', '.join(filter(None, header))}.",
        )
    return found[0] if found else None
