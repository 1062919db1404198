"""Say why a folder gives no labels."""

import re
from collections import Counter
from pathlib import Path

from landrace.data.files import stem_of, suffix_of
from landrace.data.sources.columns import choices
from landrace.data.sources.folder_tables import FolderTables
from landrace.data.sources.listing import Listing
from landrace.data.sources.photographs import MASKS
from landrace.util.errors import InputError, some

_FIRST_WORD = r"^(\D+?)[\W_]*\d"
_CAMERA_WORDS = frozenset("img dsc dscn dscf pxl image photo dji p train test val".split())


def annotation_data(
    root: Path, files: list[str], images: list[str], listing: Listing
) -> InputError | None:
    """The error for masks, or for a file of boxes beside each image."""
    if masks := [path for path, reason in listing.left_alone.items() if reason == MASKS]:
        return InputError(
            f"{root} holds images with masks, such as {masks[0]}, which are for segmentation. "
            "landrace needs one class for each whole image, from class folders or a table."
        )
    stems = set(map(stem_of, images))
    beside = [f for f in files if suffix_of(f) in (".txt", ".xml", ".json") and stem_of(f) in stems]
    if len(beside) > len(images) / 2:
        return InputError(
            f"{root} has an annotation file for each image, such as {beside[0]}, as data for "
            "object detection does. landrace classifies whole images: crop the objects into "
            "class folders, or give a table with one label for each image."
        )
    return None


def _labels_in_names(root: Path, images: list[str]) -> InputError | None:
    words = Counter(found[1] for path in images if (found := re.match(_FIRST_WORD, stem_of(path))))
    likely = [word for word, n in words.items() if n > 2 and word.lower() not in _CAMERA_WORDS]
    if len(likely) < 2 or sum(words[word] for word in likely) < len(images) / 2:
        return None
    return InputError(
        f"{root} has no class folders and no table of labels. Its files' names start with "
        f"{some(sorted(likely))}. If those are the labels, add "
        + choices("label_pattern", [_FIRST_WORD])
    )


def table_problem(tables: FolderTables) -> InputError | None:
    """What is wrong with a table that may have been meant to give the labels."""
    unclear = [table.no_labels for table in tables.read if table.no_labels]
    return next(iter([*unclear, *tables.failed]), None)


def why_no_labels(
    root: Path, files: list[str], images: list[str], tables: FolderTables, listing: Listing
) -> InputError | None:
    """None if there is no sign of any labels."""
    if found := table_problem(tables) or annotation_data(root, files, images, listing):
        return found
    if tables.predictions:
        return InputError(
            f"{root} has no labels but {tables.predictions[0]}, which looks like a model's "
            f"predictions. To take it for the truth, add "
            + choices("labels_from", tables.predictions[:1])
        )
    return _labels_in_names(root, images)
