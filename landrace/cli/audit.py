"""The command that shows what landrace sees in a dataset."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from landrace.cli import options
from landrace.cli.options import changes_from
from landrace.cli.output import console, print_json, say, table

_LISTED = 40


def audit(
    data: options.Data,
    assignments: options.Assignments = None,
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the JPEG contact sheet of copies.")
    ] = None,
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="Judge the labels by this search's probes.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show a dataset's classes, copies, unreadable files and split, before any training."""
    from landrace import api
    from landrace.cli.live import Terminal
    from landrace.data.contact_sheet import SHEET_MARK, contact_sheet, copies_sheet
    from landrace.data.sources.detect import check_outside_data
    from landrace.reports.words import data_lines
    from landrace.util.cache_folder import cache_folder
    from landrace.util.files import write_outputs
    from landrace.util.store import Store

    if sheet:
        check_outside_data(Store(sheet), data)
    with Terminal() as terminal:
        dataset = api.audit(data, changes_from(assignments), terminal)
    summary, counts = dataset.summary(), Counter(sample.label for sample in dataset.samples)
    path = sheet or cache_folder("surveys") / f"sheet-{summary.fingerprint[:8]}.jpg"
    doubts, classes = api.doubtful_labels(dataset, run), dataset.classes
    doubted = (
        [(dataset.samples[d.row], classes[d.predicted]) for d in doubts.found] if doubts else []
    )
    labels_path, picture = path.with_stem(f"{path.stem}-labels"), copies_sheet(dataset)
    captioned = [[(s, [f"is {s.label}", f"seems {other}"])] for s, other in doubted]
    pictures = {path: picture, labels_path: contact_sheet(captioned)}
    write_outputs({file: content for file, content in pictures.items() if content}, SHEET_MARK)
    if as_json:
        found = {
            "classes": dict(sorted(counts.items())),
            "contact_sheet": str(path) if picture else None,
            "doubtful_labels": [
                {"path": sample.entry.path, "label": sample.label, "predicted": other}
                for sample, other in doubted
            ],
            "labels_sheet": str(labels_path) if doubted else None,
            "left_alone": [{"path": p, "reason": why} for p, why in dataset.left_alone.items()],
        }
        print_json(found | asdict(dataset.manifest()) | {"summary": asdict(summary)})
        return
    rows = ([name, counts[name], *summary.classes.get(name, [0] * 3)] for name in sorted(counts))
    console().print(table(["class", "images", "train", "validation", "test"], rows))
    say("")
    for line in data_lines(summary):
        say(line)
    unused = dataset.skipped + [(s.entry.path, s.left_out) for s in dataset.samples if s.left_out]
    if unused:
        say("\nNot used:")
    for name, reason in unused[:_LISTED]:
        say(f"  {name}: {reason}")
    if len(unused) > _LISTED:
        say(f"  and {len(unused) - _LISTED:,} more; --json lists them all.")
    if doubted:
        say(f"\n{doubts}")
        for sample, other in doubted:
            say(f"  {sample.entry.path}: labelled {sample.label}, but looks like {other}")
        say(f"Their pictures: {labels_path}")
    if picture:
        say(f"\nContact sheet of the copies: {path}")
