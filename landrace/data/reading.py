"""From a listing to a dataset: open the images, and group their copies and the user's groups."""

import re
from collections.abc import Hashable, Sequence

from landrace.data.dataset import Dataset
from landrace.data.image_store import FileFacts
from landrace.data.neighbours.times import capture_time
from landrace.data.sample import CONFLICT, Sample
from landrace.data.sources.detect import list_images
from landrace.data.sources.listing import Entry
from landrace.data.split import first_of_component
from landrace.data.survey import copies_among, survey
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress, no_progress
from landrace.util.text import count

# The brightest that 12 bits can be in a file of 16, once that is scaled to 8.
_NEARLY_BLACK = 16

Surveyed = list[tuple[Entry, FileFacts]]


def _named_by_pixels(identities: list[str], links: Sequence[Sequence[Hashable]]) -> dict[str, str]:
    """A name for each image's connected component: that of its first image."""
    return {own: first[:12] for own, first in first_of_component(identities, links).items()}


def _without_kind(group_name: str) -> str:
    return re.sub("(group|pattern):", "", group_name, count=1).casefold()


def _check_losses(location: str, surveyed: Surveyed, options: DataOptions) -> None:
    lost = [(entry, facts) for entry, facts in surveyed if facts.reason]
    readable = {entry.label for entry, facts in surveyed if not facts.reason}
    gone = [(entry, facts) for entry, facts in lost if entry.label not in readable]
    examples = some((f"{entry.path} ({facts.reason})" for entry, facts in gone or lost), 3)
    if gone:
        raise InputError(
            f"{location}: no image of {some(sorted({entry.label for entry, _ in gone}))} can be "
            f"read. Unreadable: {examples}. Restore the files, or remove the class."
        )
    if len(lost) > options.max_skipped_fraction * len(surveyed):
        raise InputError(
            f"{location}: {len(lost):,} of {len(surveyed):,} images cannot be read, which is more "
            f"than {options.max_skipped_fraction:.0%}: {examples}. Restore or remove them, or "
            "raise max_skipped_fraction."
        )


def _nearly_black(read: Surveyed) -> list[str]:
    dark = [entry.path for entry, facts in read if facts.brightest <= _NEARLY_BLACK]
    note = (
        f"Nearly black: {count(len(dark), 'image')} ({some(dark, 3)}). If they are dark because "
        "they hold 12-bit values in a 16-bit file, scale them to the full range."
    )
    return [note] if dark else []


def samples_of(read: Surveyed, progress: Progress) -> list[Sample]:
    """In the order of `read`, with the groups that copies and the user's names make."""
    identities = [facts.identity for _, facts in read]
    copies = copies_among(identities, progress)
    # A name from a column is that from a pattern, unless some image has one of each.
    two_kinds = any(len({n.partition(":")[0] for n in entry.group_names}) > 1 for entry, _ in read)
    named = [
        (facts.identity, (name.casefold() if two_kinds else _without_kind(name),))
        for entry, facts in read
        for name in entry.group_names
    ]
    pictures, groups = (_named_by_pixels(identities, own) for own in (copies, [*copies, *named]))
    return [
        Sample(
            entry,
            facts.identity,
            (facts.width, facts.height),
            pictures[facts.identity],
            groups[facts.identity],
            profile=facts.profile,
            taken=capture_time(facts.taken, entry.path),
        )
        for entry, facts in read
    ]


def read_dataset(location: str, options: DataOptions, progress: Progress = no_progress) -> Dataset:
    """Read and group the images, without splitting them."""
    listing = list_images(location, options)
    distinct = {(e.file, e.label, e.split, e.group_names): e for e in listing.entries}
    entries = sorted(distinct.values(), key=lambda entry: entry.file)
    surveyed = list(zip(entries, survey([e.file for e in entries], progress), strict=True))
    _check_losses(location, surveyed, options)
    read = [(entry, facts) for entry, facts in surveyed if not facts.reason]
    lost = [(entry.path, facts.reason) for entry, facts in surveyed if facts.reason]
    samples = samples_of(read, progress)
    samples.sort(key=lambda s: (s.identity, s.label, s.entry.split, s.entry.group_names))
    notes = listing.notes + _nearly_black(read)
    dataset = Dataset(
        samples,
        sorted(lost + listing.unlabelled),
        options,
        notes,
        listing.left_alone,
        listing.label_column,
    )
    for same in dataset.copies():
        if len({sample.label for sample in same}) > 1:
            for sample in same:
                sample.left_out = CONFLICT
    return dataset
