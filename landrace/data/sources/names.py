"""What the names of folders, tables and cells usually mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from landrace.data.sources.listing import TEST, TRAIN, VALIDATION

_SPLIT_WORDS = {
    **dict.fromkeys(("training", "train"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("testing", "test"), TEST),
}
_SPLIT_WORD = re.compile("|".join(_SPLIT_WORDS))
_FILLER = re.compile(r"(images?|imgs?|sets?|data|labels?|list|split|files|meta|annotations?)*")
_FOLD = re.compile(r"(?:k?fold|split|cv)(\d+)")
_IMAGES = re.compile(r"(jpeg|all)?(images?|imgs?)")
_MORE_IMAGES = re.compile(r"data|photos|pictures|pics|files|\w*(images|imgs)\d*")
_BATCH = re.compile(
    r"(?:d|day|week|month|year|date|batch|part|set|session|visit|plot|field|site|farm|location|cam"
    r"|camera|folder|upload|roll|trial|rep|block|row|plant|tree|leaf)(?: ?\d+| [a-z])"
    r"|.*\b(?:19|20)\d\d(?: ?[01]\d(?: ?[0-3]\d)?)?\b.*|\d\d? \d\d? \d\d|1\d\d ?[a-z]{4,5}"
    r"|(?:\d+ ?)?(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?: ?\d+)*"
)
_NO_LABEL = re.compile(r"no(label|tag|class)s?|un(labell?ed|tagged|sorted)|tolabel")
_LABEL_FILE = re.compile(r"label|class|categor|annotation|truth|^gt$|disease|species|name|map|list")
_EMPTY_CELL = re.compile(r"nan|null|n/a|<na>|#(n/a|value!|ref!|name\?|null!|div/0!|num!)")


def clean(text: str) -> str:
    """One spelling for text that looks the same: composed accents and no outer spaces."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\u200b\ufeff")


def plain_name(name: str) -> str:
    """A name in lower case, without spaces or punctuation: `Image ID` is `imageid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def label_name(cell: str) -> str:
    """A cell's label, or nothing. pandas and spreadsheets write 1 as 1.0, and a gap as #N/A."""
    if _EMPTY_CELL.fullmatch(cell.casefold()):
        return ""
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)(\.0+|,0)", cell)) else cell


def group_name(cell: str) -> str | None:
    name = label_name(cell).casefold()
    return None if plain_name(name) in ("", "na", "none", "unknown") else name


def _around_split_word(name: str) -> list[tuple[str, str]]:
    """Each way to read a name as a split and some other text."""
    plain = plain_name(name)
    found = _SPLIT_WORD.finditer(plain)
    return [(_SPLIT_WORDS[word[0]], plain[: word.start()] + plain[word.end() :]) for word in found]


def split_named(name: str) -> str | None:
    """The split that a name stands for by itself, as in `Valid` or `train_images`."""
    return next(
        (split for split, rest in _around_split_word(name) if _FILLER.fullmatch(rest)), None
    )


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """The names that stand for splits, where `seg_train` and `seg_test` vouch for each other."""
    readings = [(name, *reading) for name in set(names) for reading in _around_split_word(name)]
    splits_of = defaultdict(set)
    for _, split, rest in readings:
        splits_of[_kind(rest)].add(split)
    return {
        name: split
        for name, split, rest in sorted(readings)
        if split_named(name) or len(splits_of[_kind(rest)]) > 1
    }


def _kind(rest: str) -> str:
    text = re.sub(r"(k?fold|subset|part)?\d+", "", rest)
    return "" if _FILLER.fullmatch(text) else text


def fold_named(name: str) -> str | None:
    """The number of a folder such as `fold_3`."""
    return str(int(found[1])) if (found := _FOLD.fullmatch(plain_name(name))) else None


def is_images_folder(name: str) -> bool:
    """Such a folder is never a class."""
    return bool(_IMAGES.fullmatch(plain_name(name)))


def may_hold_images(name: str) -> bool:
    return is_images_folder(name) or bool(_MORE_IMAGES.fullmatch(plain_name(name)))


def is_batch_folder(name: str) -> bool:
    """Whether it is named for when, where or with what the photographs were taken."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().casefold()
    return may_hold_images(name) or bool(_BATCH.fullmatch(words))


def means_no_label(name: str) -> bool:
    return bool(_NO_LABEL.fullmatch(plain_name(name)))


def suggests_labels(stem: str) -> bool:
    """Whether a file is named as one that holds labels."""
    return bool(_LABEL_FILE.search(stem.casefold()) or _SPLIT_WORD.match(stem.casefold()))
