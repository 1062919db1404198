"""Commands that make a model folder or use one."""

from typing import Annotated, Any, Literal

from typer import Option

from landrace.cli import options
from landrace.cli.options import changes_from
from landrace.cli.output import command, console, print_json, say, table
from landrace.reports.answered import answered_table, confidence_lines
from landrace.runs.earlier import Comparison
from landrace.runs.occasion import NewOccasion
from landrace.runs.records import grade_text, interval_text
from landrace.util.errors import some
from landrace.util.text import count, score_text
from landrace.util.units import compact


def _accuracy(scores: dict[str, Any]) -> str:
    return interval_text(scores["accuracy"], scores["intervals"]["accuracy"])


def _print_model(info: dict[str, Any], folder: str) -> None:
    say(f"Wrote {info['candidate']} to {folder}.")
    say(f"Validation macro F1: {info['validation']['macro_f1']:.3f}")
    if info["test"]:
        say(f"Test accuracy, with its 95% interval: {_accuracy(info['test'])}")
        if grades := grade_text(info["test"]):
            say(grades)
    if info["new_occasion"]:
        say(str(NewOccasion(**info["new_occasion"])))
    if info["earlier"]:
        say(str(Comparison(**info["earlier"])))
    for name, facts in info["onnx"].items():
        line = f"{name}: {facts['bytes'] / 1e6:.1f} MB, {facts['latency_ms']:.1f} ms on one thread"
        if "checked_images" in facts:
            line += f"; agrees with PyTorch on {facts['checked_images']} validation images"
        else:
            before, after = info["onnx"]["model.onnx"]["val_accuracy"], facts["val_accuracy"]
            line += f"; accuracy on {facts['val_images']} validation images goes from "
            line += f"{before:.3f} to {after:.3f}"
            line += f", with {count(facts['float_layers'], 'layer')} left in float"
        say(line)
    for note in info["notes"]:
        say(note)
    say("\nNext:\n  " + command("landrace", "predict", folder, "leaf.jpg"))


def export(
    run: options.RunFolder,
    to: Annotated[str, Option(metavar="DIR", help="The model folder to write.")],
    family: Annotated[str | None, Option(help="This family's champion, not the winner.")] = None,
    candidate: Annotated[
        str | None, Option(metavar="ID", help="Any candidate or reference.")
    ] = None,
    single: Annotated[
        bool, Option("--single", help="The best single network, not an ensemble.")
    ] = False,
    int8: Annotated[bool, Option("--int8", help="Also write a quantized ONNX model.")] = False,
    recipe_only: Annotated[
        bool, Option("--recipe-only", help="Write only the recipe or the genes.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Write the winner as a model folder: recipe, weights, ONNX and a model card."""
    from landrace import api

    info = api.open_run(run).export(to, family, candidate, int8, recipe_only, single)
    if as_json:
        print_json(info)
    elif "genes" in info:
        files = "" if recipe_only else f" and {count(len(info['files']), 'file')} in files/"
        say(f"Wrote {info['candidate']} to {to}: genes.yaml{files}.")
    elif recipe_only:
        say(f"Wrote the recipe of {info['candidate']} to {to}.")
    else:
        _print_model(info, to)


def train(
    recipe: options.RecipeName,
    data: options.Data,
    out: Annotated[str, Option("--out", metavar="DIR", help="The model folder to write.")],
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start from this model's weights.")
    ] = None,
    workers: Annotated[
        int | None, Option(help="Spread the one model over this many workers.")
    ] = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    as_json: options.Json = False,
) -> None:
    """Train one recipe into a model folder. The same command resumes."""
    from landrace import api
    from landrace.cli.live import Terminal

    changes = changes_from(assignments, seed=seed, workers=workers, gpus=gpus, address=address)
    with Terminal() as terminal:
        info = api.run_training(recipe, data, out, changes, terminal, from_model)
    if as_json:
        print_json(info)
    else:
        _print_model(info, out)


def describe(
    recipe: options.RecipeName,
    classes: Annotated[int, Option(min=2, max=1_000_000, help="The number of classes.")],
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Show a network's layers, parameters and multiply-accumulates."""
    from landrace import api

    found = api.describe(recipe, classes, changes_from(assignments))
    if as_json:
        print_json(found)
        return
    rows = (
        [
            layer["name"],
            f"{layer['kernel']}x{layer['kernel']}",
            " x ".join(map(str, (layer["outputs"], *layer["shape"]))),
            f"{layer['parameters']:,}",
            compact(layer["macs"]),
        ]
        for layer in found["layer_list"]
    )
    console().print(table(["layer", "kernel", "output", "parameters", "MACs"], rows))
    say(
        f"\n{found['layers']} layers, {found['parameters']:,} parameters and "
        f"{found['macs'] / 1e9:.2f} GMAC at {found['recipe']['image_size']} px."
    )


def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    split: Annotated[
        Literal["validation", "test"] | None, Option(help="Score only this split of DATA.")
    ] = None,
    new_groups: Annotated[
        bool, Option("--new-groups", help="DATA's groups are not the training groups of that name.")
    ] = False,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled images, leaving out those that it was trained on."""
    from landrace import api
    from landrace.cli.live import Terminal
    from landrace.config import data_settings

    data_settings(changes := changes_from(assignments))
    with Terminal() as terminal:
        found = api.load_model(model).evaluate(
            data, split, new_groups=new_groups, progress=terminal.progress, **changes
        )
    if as_json:
        print_json(found)
        return
    measures = ["precision", "recall", "specificity", "f1", "auc"]
    rows = [
        [name, scores["images"], *(score_text(scores[measure]) for measure in measures)]
        for name, scores in found["per_class"].items()
    ]
    rows.append(
        ["macro mean", found["images"], *(score_text(found[f"macro_{m}"]) for m in measures)]
    )
    console().print(table(["class", "images", *measures], rows))
    say(f"\nAccuracy, with its 95% interval: {_accuracy(found)}")
    if grades := grade_text(found):
        say(grades)
    if unfamiliar := found["unfamiliar"]:
        say(f"Scored like the rest: {count(unfamiliar, 'image')} that the model finds unfamiliar.")
    say("\nIf it answers only when it is sure enough:")
    console().print(table(*answered_table(found)))
    for line in confidence_lines(found):
        say(line)
    reasons = {
        "trained_on": "that the model was trained on, or in a group with one",
        "unknown_class": f"of classes that the model lacks ({some(found['unknown_classes'])})",
        "conflicting_labels": "whose copies have another label",
        "unreadable": "without a label or unreadable",
    }
    for key, images in found["left_out"].items():
        if images:
            say(f"Left out: {count(images, 'image')} {reasons[key]}.")
    for note in found["notes"]:
        say(note)
    if found["matched_by_group_name"]:
        say(
            f"Of those, {found['matched_by_group_name']:,} only have the name of a training group. "
            "If they are of other leaves or plants, add --new-groups."
        )
    if found["validated_on"] and split != "validation":
        hint = "" if split else " --split test scores the test split alone."
        say(
            f"Included: {count(found['validated_on'], 'image')} of the validation split that chose "
            f"this model, or of its groups, which flatters it.{hint}"
        )
