"""The command that classifies images."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from landrace.cli import options
from landrace.cli.output import print_json, print_table, say
from landrace.util.errors import InputError, some
from landrace.util.text import count, to_csv

UNFAMILIAR = "unfamiliar"
Answer = dict[str, Any]


def _print_csv(answers: list[Answer], reasons: bool) -> None:
    places = (
        ["", *(f"_{place}" for place in range(2, len(answers[0]["top"]) + 1))] if answers else [""]
    )
    header = [name + place for place in places for name in ("label", "confidence")]

    def row(answer: Answer) -> list[Any]:
        cells = [value for entry in answer["top"] for value in entry.values()]
        shown = [UNFAMILIAR] + [""] * len(cells[1:]) if answer["familiar"] is False else cells
        return [answer["path"], *shown, *([answer["reason"]] if reasons else [])]

    sys.stdout.write(to_csv([["path", *header, *["reason"] * reasons], *map(row, answers)]))


def _cells(answer: Answer) -> list[str | None]:
    if answer["familiar"] is False:
        return [answer["path"], UNFAMILIAR, None, ""]
    others = ", ".join(f"{e['label']} {e['confidence']:.0%}" for e in answer["top"][1:])
    return [answer["path"], answer["label"], f"{answer['confidence']:.1%}", others]


def predict(
    model: options.ModelFolder,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Images, or folders of them.")],
    top: Annotated[int, Option(min=1, help="Classes to give for each image.")] = 3,
    to_label: Annotated[
        int | None, Option(min=1, metavar="N", help="Only the N that are most worth labelling.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: options.Json = False,
) -> None:
    """Classify images. A file that cannot be read is reported, and the rest go on."""
    if as_csv and as_json:
        raise InputError("Give --csv or --json, not both.")
    from landrace.deploy.model import Model, image_files

    loaded, (images, unread) = Model(model), image_files(paths)
    answers = loaded.predict(images, max(top, 2) if to_label else top)
    if unread:
        others = f"{count(len(unread), 'file')} of other types ({some(unread, 3)})"
        say(f"Left alone: {others}.", stderr=True)
    good = [answer for answer in answers if "error" not in answer]
    problems = [f"{answer['path']}: {answer['error']}" for answer in answers if "error" in answer]
    if not good:
        raise InputError(f"No image could be read. {some(problems)}.")
    for problem in problems:
        say(f"Skipped {problem}.", stderr=True)
    if to_label:
        from landrace.deploy.labelling import worth_labelling

        answers = good = worth_labelling(loaded, good, to_label)
        if len(good) < to_label:
            say(f"The model has met all but {count(len(good), 'different image')}.", stderr=True)
    if as_json:
        print_json(answers)
    elif as_csv:
        _print_csv(good, bool(to_label))
    else:
        print_table(["path", "label", "confidence", "then"], list(map(_cells, good)))
        if strange := sum(answer["familiar"] is False for answer in good):
            why = "unlike what the model was trained on, so it gives no class"
            say(f"Unfamiliar: {count(strange, 'image')} {why}.", stderr=True)
