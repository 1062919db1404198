"""Results in sentences, the same in the terminal and the report."""

from collections.abc import Iterator, Sequence

from landrace.metrics.earlier import compared_with_earlier
from landrace.metrics.intervals import paired_p_value
from landrace.metrics.occasion import new_occasion
from landrace.recipes.portfolio import backbone_named
from landrace.reports.spending import stop_lines
from landrace.runs.plan import Plan
from landrace.runs.predictions import Predictions
from landrace.runs.records import SCORES, DataSummary, Role, grade_text
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import some
from landrace.util.text import count, with_article
from landrace.util.units import Budget

_SIGNIFICANCE = 0.05


def data_lines(
    data: DataSummary, skipped: Sequence[tuple[str, str]] = (), file_names: bool = True
) -> Iterator[str]:
    """What the audit found."""
    train, validation, test = data.totals
    yield (
        f"Data: {data.images:,} images in {len(data.classes)} classes, typically "
        f"{data.source_side} px: {train:,} to train, {validation:,} to validate, "
        f"{test:,} to test."
    )
    if data.copies:
        yield (
            f"Copies: {data.copies:,} images in {count(data.copy_sets, 'set')}, each "
            "kept in one split."
        )
    for reason, images in data.left_out.items():
        yield f"Left out: {count(images, 'image')}, as {reason}."
    if data.skipped:
        listed = some((f"{path} ({reason})" for path, reason in skipped), 10)
        yield f"Skipped: {count(data.skipped, 'file')}{': ' + listed if listed else ''}."
    if data.unscored:
        yield f"Unscored, for want of validation or test images: {some(data.unscored, 10)}."
    yield from data.notes if file_names else ()


def earlier_lines(state: RunState) -> Iterator[str]:
    """How the classes differ from those of the model that the run continues from."""
    if not (earlier := state.head.earlier):
        return
    yield "The images that the earlier model has met keep the split that they had."
    if added := sorted({*state.classes} - {*earlier.classes}):
        yield f"New classes: {some(added, 10)}."
    if lost := sorted({*earlier.classes} - {*state.classes}):
        yield f"The new model will not know {some(lost, 10)}, for want of training images."


def p_value(first: Predictions, second: Predictions) -> float:
    """Of the two models being equally accurate."""
    return paired_p_value(first.correct, second.correct, first.groups)


def predictions_of(state: RunState, *trainings: Training) -> Predictions:
    """The test answers of a training, or of all the folds of a recipe."""
    return Predictions.read(state.store, *(training.predictions_file for training in trainings))


def verdict(state: RunState) -> list[str]:
    """The result in a few sentences."""
    winner = state.winner or next(iter(state.ranked()), None)
    tried = count(len(state.candidates), "candidate")
    if winner is None:
        return [f"This run has started {tried}.", "None has a score yet."]
    if not winner.test:
        return [
            f"The best of {tried} so far is {winner.id}, {with_article(winner.description)}.",
            f"Its validation {SCORES[state.metric]} is {winner.val_score:.3f}; the test set "
            "is unopened.",
        ]
    low, high = winner.test.intervals["accuracy"]
    lead = f"The best of {tried} is" if state.winner else "The model is"
    occasion = new_occasion(state, winner)
    images = "test images" if occasion else "unseen test images"
    return [
        f"{lead} {winner.id}, {with_article(winner.description)}.",
        f"It classified {winner.test.accuracy:.1%} of {winner.test.images:,} {images} "
        f"correctly (95% interval {low:.1%} to {high:.1%}).",
        *filter(None, [grade_text(vars(winner.test))]),
        *([str(occasion)] if occasion else []),
    ]


def caveats(state: RunState) -> Iterator[str]:
    """What a reader should know before trusting the verdict."""
    winner = state.winner
    if winner is None or not all(champion.test for champion in state.champions.values()):
        return
    yield from stop_lines(state)
    if winner.members and (single := state.best_single) and single.test:
        times = [each.tests[each.model].latency_ms or 0 for each in (winner, single)]
        yield (
            f"It combines {' and '.join(winner.parents)}, and PyTorch takes {times[0]:.0f} ms an "
            f"image for it. The best single network is {single.id}, at {single.test.accuracy:.1%} "
            f"and {times[1]:.0f} ms; `export --single` gives that."
        )
    if comparison := compared_with_earlier(state, winner):
        yield str(comparison)
    yield from state.latest_choice.notes if state.latest_choice else ()
    for champion in state.champions.values():
        if champion is not winner:
            p = p_value(predictions_of(state, winner), predictions_of(state, champion))
            if p >= _SIGNIFICANCE:
                yield (
                    f"{winner.id} and {champion.id} cannot be told apart on the test set (p = "
                    f"{p:.2f})."
                )
    for training in [*state.champions.values(), *state.references]:
        if training.test and not training.finished:
            timed_out = training.timed_out and training.role is not Role.REFERENCE
            cause = "Time ran out for" if timed_out else "The search stopped"
            epochs = count(training.recipe.epochs, "epoch")
            yield f"{cause} {training.id} after {training.epochs} of {epochs}."
    for trial in (champion for champion in state.champions.values() if champion.is_trial):
        yield (
            f"{trial.id} is only a trial of {count(trial.epochs, 'epoch')}, so it is far from its "
            "best. A larger --budget extends the search and trains it in full."
        )
    repeats = not (state.plan.probes or state.plan.has_trials)
    if alone := [c.id for c in state.champions.values() if len(c.seeds) == 1 and repeats]:
        yield (
            f"The budget allowed no repeats of {' or '.join(alone)}, so the spread over "
            "seeds is unknown."
        )
    if len(state.rounds) > 1:
        yield f"The search was extended, so the test set has been opened {len(state.rounds)} times."


def plan_lines(plan: Plan, budget: Budget, hardware: str) -> Iterator[str]:
    """What a search is about to do."""
    yield f"Plan: {budget} on {hardware}."
    if plan.probes:
        titles = dict.fromkeys(backbone_named(probe["backbone"]).title for probe in plan.probes)
        sample = f" on {plan.screened_images:,} training images" if plan.screened_images else ""
        sides = sorted({probe["image_size"] for probe in plan.probes})
        size = f"sizes {sides[0]} to {sides[-1]}" if sides[1:] else f"size {sides[0]}"
        yield (
            f"Backbones: {', '.join(titles)}, screened at {size}"
            f"{sample}. The best are fine-tuned if there is time."
        )
    if plan.has_trials:
        yield (
            f"Evolution: {' and '.join(plan.families)}, in trials of "
            f"{count(plan.epochs, 'epoch')}. The best of each family is then trained in full."
        )
    elif plan.starting_genomes:
        sizes = " to ".join(map(str, sorted({plan.image_sizes[0], plan.image_sizes[-1]})))
        yield (
            f"Evolution: {' and '.join(plan.evolved_families)} at sizes {sizes}, for up to "
            f"{count(plan.epochs, 'epoch')}, compared after {', '.join(map(str, plan.rungs))}."
        )
    for recipe in plan.continued:
        epochs = count(recipe.epochs, "epoch")
        yield f"Continued: the earlier model's {recipe.network.label}, for {epochs}."
    for name, recipe in plan.references.items():
        yield f"Reference: {name} at {recipe.image_size} px."
