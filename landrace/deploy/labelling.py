"""Choose the unlabelled images that a model would learn most from."""

from typing import TYPE_CHECKING, Any

import numpy as np

from landrace.data.cache import in_parallel
from landrace.data.images import opened
from landrace.deploy.folder import read_seen
from landrace.recipes.layers import Shape

if TYPE_CHECKING:
    from landrace.deploy.model import Model

Found = dict[str, Any]
# Unfamiliar images may show a new class, or nothing of use.
_UNFAMILIAR_SHARE, _SHORTLIST, _THUMBNAIL = 0.25, 4, Shape(8, 8)


def _margin(answer: Found) -> float:
    return float(answer["top"][0]["confidence"] - answer["top"][1]["confidence"])


def _varied(answers: list[Found], count: int, seen: set[str]) -> list[Found]:
    """Of the closest calls that are new to the model, those least like each other."""

    def look(answer: Found) -> tuple[str, Any]:
        with opened(answer["path"]) as photo:
            return photo.identity, photo.pixels(_THUMBNAIL).ravel().astype(np.float32)

    shortlist, answers = dict[str, tuple[Found, Any]](), sorted(answers, key=_margin)
    for answer, (identity, thumbnail) in zip(answers, in_parallel(look, answers), strict=True):
        if len(shortlist) == _SHORTLIST * count:
            break
        if identity not in seen:
            shortlist.setdefault(identity, (answer, thumbnail))
    left, chosen = [answer for answer, _ in shortlist.values()], list[int]()
    thumbnails = np.array([thumbnail for _, thumbnail in shortlist.values()])
    doubts, nearest = (
        np.array([1.001 - _margin(answer) for answer in left]),
        np.full(len(left), 1e9),
    )
    while len(chosen) < min(count, len(left)):
        chosen.append(int(np.argmax(doubts * nearest)))
        distances = np.linalg.norm(thumbnails - thumbnails[chosen[-1]], axis=1) + 1e-3
        nearest = np.minimum(nearest, distances)
        nearest[chosen[-1]] = 0
    return [left[index] for index in chosen]


def worth_labelling(model: "Model", answers: list[Found], count: int) -> list[Found]:
    """Each has the `reason` for it. An image that the model has met is never one."""
    own = read_seen(model.folder, model.info)
    seen = {name for m in (own, *own.earlier) for name in (*m.train, *m.validation, *m.test)}
    read = [answer for answer in answers if "error" not in answer]
    strange = _varied([a for a in read if a["familiar"] is False], count, seen)
    wanted = count - min(len(strange), int(_UNFAMILIAR_SHARE * count))
    close = _varied([a for a in read if a["familiar"] is not False], wanted, seen)
    return [answer | {"reason": "a close call"} for answer in close] + [
        answer | {"reason": "unfamiliar"} for answer in strange[: count - len(close)]
    ]
