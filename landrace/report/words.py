"""Results in sentences, the same in the terminal, the report and the model card."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from landrace.core.budget import compact
from landrace.core.errors import some
from landrace.core.state import SCORES, RunState, Training, predictions_name

_SIGNIFICANCE = 0.05


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def data_lines(
    data: dict[str, Any], skipped: Sequence[tuple[str, str]] = (), file_names: bool = True
) -> Iterator[str]:
    train, validation, test = (sum(n) for n in zip(*data["classes"].values(), strict=True))
    yield (
        f"Data: {data['images']:,} images in {len(data['classes'])} classes, typically "
        f"{data['source_side']} px: {train:,} to train, {validation:,} to validate, "
        f"{test:,} to test."
    )
    if data["copies"]:
        yield (
            f"Copies: {data['copies']:,} images in {count(data['copy_sets'], 'set')}, each "
            "kept in one split."
        )
    for reason, images in data["left_out"].items():
        yield f"Left out: {count(images, 'image')}, as {reason}."
    if data["skipped"]:
        listed = some((f"{path} ({reason})" for path, reason in skipped), 10)
        yield f"Skipped: {count(data['skipped'], 'file')}{': ' + listed if listed else ''}."
    if data["unscored"]:
        yield f"Unscored, for want of validation or test images: {some(data['unscored'], 10)}."
    yield from data["notes"] if file_names else ()


def with_interval(test: dict[str, Any], score: str) -> str:
    low, high = test["intervals"][score]
    return f"{test[score]:.3f} ({low:.3f} to {high:.3f})"


def network_words(training: Training) -> str:
    recipe = training.recipe
    name = {"resnet": "ResNet ", "pddnet": "PDD-Net "}.get(recipe.family, "")
    size = compact(training.parameters)
    return f"{name}{recipe.network.label} with {size} parameters, at {recipe.image_size} px"


@dataclass
class Predictions:
    """A training's answers on its test split."""

    rows: Any
    labels: Any
    groups: Any
    probabilities: Any
    mistakes: list[dict[str, Any]]

    @classmethod
    def read(cls, state: RunState, *trainings: Training) -> "Predictions":
        """Several trainings are joined, as for the folds of a cross-validation."""
        import numpy as np

        parts = [json.loads(state.store.read(predictions_name(t.id))) for t in trainings]
        for fold, part in enumerate(parts):
            part["groups"] = np.array(part["groups"]) * len(parts) + fold
        names = ("rows", "labels", "groups", "probabilities")
        rows, labels, groups, odds = (np.concatenate([p[name] for p in parts]) for name in names)
        return cls(rows, labels, groups, odds, parts[0]["mistakes"])

    @property
    def correct(self) -> Any:
        return self.probabilities.argmax(1) == self.labels

    def p_value(self, other: "Predictions") -> float:
        from landrace.train.metrics import paired_p_value

        return paired_p_value(self.correct, other.correct, self.groups)


def verdict(state: RunState) -> list[str]:
    """The result in two sentences."""
    winner = state.winner or next(iter(state.ranked()), None)
    tried = count(len(state.with_role("candidate")), "candidate")
    if winner is None:
        return [f"This run has started {tried}.", "None has a score yet."]
    if not winner.test:
        return [
            f"The best of {tried} so far is {winner.id}, a {network_words(winner)}.",
            f"Its validation {SCORES[state.metric]} is {winner.val_score:.3f}; the test set "
            "is unopened.",
        ]
    low, high = winner.test["intervals"]["accuracy"]
    lead = f"The best of {tried} is" if state.winner else "The model is"
    return [
        f"{lead} {winner.id}, a {network_words(winner)}.",
        f"It classified {winner.test['accuracy']:.1%} of {winner.test['images']:,} "
        "unseen test images "
        f"correctly (95% interval {low:.1%} to {high:.1%}).",
    ]


def caveats(state: RunState) -> Iterator[str]:
    winner = state.winner
    if winner is None or not all(champion.test for champion in state.champions.values()):
        return
    for champion in state.champions.values():
        if champion is not winner:
            p = Predictions.read(state, winner).p_value(Predictions.read(state, champion))
            if p >= _SIGNIFICANCE:
                yield (
                    f"{winner.id} and {champion.id} cannot be told apart on the test set (p = "
                    f"{p:.2f})."
                )
    for training in [*state.champions.values(), *state.with_role("reference")]:
        if training.test and not training.finished:
            timed_out = training.cut_short and training.role != "reference"
            cause = "Time ran out for" if timed_out else "The search stopped"
            yield (
                f"{cause} {training.id} after {training.epochs} of {training.recipe.epochs} epochs."
            )
    if alone := [c.id for c in state.champions.values() if len(c.seeds) == 1]:
        yield (
            f"The budget allowed no repeats of {' or '.join(alone)}, so the spread over "
            "seeds is unknown."
        )
    if len(state.rounds) > 1:
        yield f"The search was extended, so the test set has been opened {len(state.rounds)} times."
