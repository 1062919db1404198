"""Decide whether two images show the same picture."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from landrace.data.duplicates.features import MIRRORED, THUMBNAIL, Record

Array = NDArray[Any]

MIN_COSINE = 0.95
MIN_INLIERS = 6
MIN_OVERLAP = 0.3
MAX_DISAGREEMENT = 0.12
_WINDOW = (7, 7)
_LAST = THUMBNAIL - 1
_CENTRED = np.exp(-(np.linspace(-1.3, 1.3, THUMBNAIL) ** 2), dtype=np.float32)
# The leaf is what counts, and it is usually central. Watermarks and rulers are not.
_IMPORTANCE = np.outer(_CENTRED, _CENTRED)


def coarse(record: Record) -> Array:
    """The 16x16 thumbnail with mean zero and length one, or zeros if it is blank."""
    small = cv2.resize(
        record["thumbnail"].astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA
    )
    small -= small.mean()
    length = float(np.linalg.norm(small))
    return small / length if length > 16 else small * 0


def _turns(image: Array) -> Iterator[Array]:
    """The eight ways to flip an image and turn it by right angles."""
    for side in (image, image.T):
        yield from (side, side[::-1], side[:, ::-1], side[::-1, ::-1])


def _agree(first: Array, second: Array, shared: Array) -> bool:
    """Whether aligned thumbnails match nearly everywhere that either has texture.

    A shared backdrop, ruler or watermark aligns two photographs, but their leaves then differ.
    """
    a, b = (cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.7) for image in (first, second))
    mean_a, mean_b = cv2.blur(a, _WINDOW), cv2.blur(b, _WINDOW)
    spread_a = np.maximum(cv2.blur(a * a, _WINDOW) - mean_a**2, 0)[shared]
    spread_b = np.maximum(cv2.blur(b * b, _WINDOW) - mean_b**2, 0)[shared]
    together = (cv2.blur(a * b, _WINDOW) - mean_a * mean_b)[shared]
    # Dividing by each image's usual texture cancels a change of brightness or contrast.
    unit_a, unit_b = np.sqrt(spread_a).mean() + 1e-3, np.sqrt(spread_b).mean() + 1e-3
    spread_a, spread_b = spread_a / unit_a**2, spread_b / unit_b**2
    floor = 4 / min(unit_a, unit_b) ** 2
    likeness = (together / (unit_a * unit_b) + floor) / np.sqrt(
        (spread_a + floor) * (spread_b + floor)
    )
    weight = _IMPORTANCE[shared] * (np.maximum(spread_a, spread_b) > floor)
    return bool(
        weight.sum() > 20 and weight[likeness < 0.75].sum() < MAX_DISAGREEMENT * weight.sum()
    )


def same_whole(first: Record, second: Record) -> bool:
    """The same frame, up to flips, right angles, size, colour and noise."""
    target = coarse(second)
    cosines = [float((turned * target).sum()) for turned in _turns(coarse(first))]
    if max(cosines) < MIN_COSINE:
        return False
    turned = list(_turns(first["thumbnail"]))[int(np.argmax(cosines))]
    return _agree(turned, second["thumbnail"], np.ones(turned.shape, bool))


def _to_thumbnail(record: Record) -> Array:
    """The affine map from the frame of the SIFT points to the thumbnail."""
    x, y = THUMBNAIL / record["frame"]
    return np.array([[x, 0, x / 2 - 0.5], [0, y, y / 2 - 0.5], [0, 0, 1]])


def _alignments(first: Record, second: Record) -> Iterator[Array]:
    """Affine maps from the first frame to the second that enough SIFT matches support."""
    ours = first["descriptors"][: first["count"]].astype(np.float32)
    theirs = second["descriptors"][: second["count"]].astype(np.float32)
    if min(len(ours), len(theirs)) < MIN_INLIERS:
        return
    lengths = (ours**2).sum(1)[:, None] + (theirs**2).sum(1)
    for descriptors in (ours, ours[:, MIRRORED]):
        distances = lengths - 2 * descriptors @ theirs.T
        nearest, best_two = distances.argmin(1), np.partition(distances, 1, axis=1)
        mutual = distances.argmin(0)[nearest] == np.arange(len(ours))
        kept = np.flatnonzero(mutual & (best_two[:, 0] < 0.7 * best_two[:, 1]))
        # A watermark can supply the largest consensus, so the rest get a second turn.
        for _ in range(2):
            if len(kept) < MIN_INLIERS:
                break
            found, inliers = cv2.estimateAffine2D(
                first["points"][kept],
                second["points"][nearest[kept]],
                ransacReprojThreshold=2.0,
                maxIters=200,
            )
            if found is None or inliers.sum() < MIN_INLIERS:
                break
            yield np.vstack([found, [0, 0, 1]])
            kept = kept[inliers.ravel() == 0]


def same_part(first: Record, second: Record) -> bool:
    """One is a crop or a free rotation of the other, or both are of a third."""
    for alignment in _alignments(first, second):
        warp = _to_thumbnail(second) @ alignment @ np.linalg.inv(_to_thumbnail(first))
        stretch = np.linalg.svd(alignment[:2, :2], compute_uv=False)
        if not (0.25 < stretch[1] <= stretch[0] < 4 and stretch[0] < 2 * stretch[1]):
            continue
        # Compare in the frame that shows more, where the other's detail is not missed.
        source, target = first["thumbnail"], second["thumbnail"]
        if abs(np.linalg.det(warp)) > 1:
            source, target, warp = target, source, np.linalg.inv(warp)
        size = (THUMBNAIL, THUMBNAIL)
        moved = cv2.warpAffine(source, warp[:2], size, borderMode=cv2.BORDER_REPLICATE)
        covered = cv2.warpAffine(_content(source), warp[:2], size, flags=cv2.INTER_NEAREST)
        shared = cv2.erode(covered * _content(target), np.ones((5, 5), np.uint8)) > 0
        enough = MIN_OVERLAP * abs(np.linalg.det(warp)) * _content(source).sum()
        if shared.sum() > max(enough, 100) and _agree(moved, target, shared):
            return True
    return False


def _content(thumbnail: Array) -> Array:
    """Ones, but for the flat corners that a rotation fills in."""
    filled = np.zeros((THUMBNAIL + 2, THUMBNAIL + 2), np.uint8)
    flags = 4 | cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE
    for x, y in ((0, 0), (0, _LAST), (_LAST, 0), (_LAST, _LAST)):
        if not 8 < thumbnail[y, x] < 247:
            cv2.floodFill(thumbnail.copy(), filled, (x, y), (0,), (6,), (6,), flags)
    return np.asarray(filled[1:-1, 1:-1] == 0, np.uint8)
