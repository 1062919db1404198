"""Describe a finished run and its reported models for MLflow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np

from landrace.metrics.scores import full_metrics
from landrace.reports import figures
from landrace.reports.words import caveats, predictions_of, verdict
from landrace.runs.records import SCORES, grade_text
from landrace.runs.state import RunState
from landrace.runs.summary import ModelSummary, Summary
from landrace.runs.training import Training
from landrace.util.text import note_text

_TABLED_CLASSES = 12


def _table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [
        map(note_text, header),
        ["---"] * len(header),
        *(map(note_text, r) for r in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _worst_class(metrics: dict[str, Any]) -> str:
    scored = {name: own for name, own in metrics["per_class"].items() if own["images"]}
    worst = min(scored, key=lambda name: scored[name]["f1"])
    own, number = scored[worst], metrics["classes"].index(worst)
    if own["f1"] == 1:
        return "It made no mistake in any class."
    wrong = np.array(metrics["confusion"][number])
    wrong[number] = 0
    taken = f" It is most often taken for {metrics['classes'][wrong.argmax()]}." * bool(wrong.any())
    scores = f"F1 {own['f1']:.3f}, with {own['recall']:.0%} of {own['images']:,} found.{taken}"
    return f"**Worst class: {note_text(worst)}.** {note_text(scores)}"


def _description(training: Training, metrics: dict[str, Any]) -> Iterator[str]:
    assert training.test
    scores = (
        f"Test accuracy {training.test.with_interval('accuracy')} on {metrics['images']:,} images."
    )
    yield f"{note_text(scores)} {grade_text(vars(training.test))} {_worst_class(metrics)}"
    if len(classes := metrics["classes"]) <= _TABLED_CLASSES:
        rows = ([name, *row] for name, row in zip(classes, metrics["confusion"], strict=True))
        yield _table(["Confusion matrix: true, and predicted as", *classes], rows)
    yield "Artifacts has the figures, the scores of each class, and every test prediction."


def _model_summary(state: RunState, training: Training) -> ModelSummary:
    found = predictions_of(state, training)
    metrics = full_metrics(found.labels, found.probabilities, state.classes)
    with matplotlib.rc_context(figures.STYLE):
        drawn = {
            "confusion_matrix.svg": figures.confusion(metrics["confusion"], state.classes),
            "roc.svg": figures.roc(found, state.classes),
        }
    per_class = [{"class": name} | own for name, own in metrics["per_class"].items()]
    return ModelSummary(
        "\n\n".join(_description(training, metrics)),
        sorted(per_class, key=lambda own: (own["f1"] is None, own["f1"])),
        {name: figures.to_bytes(figure, "svg").decode() for name, figure in drawn.items()},
    )


def _why_it_won(state: RunState) -> str:
    score = SCORES[state.metric]
    if state.plan.probes or state.plan.has_trials:
        rule = f"the least log loss, among the models whose {score} was close to the best"
    else:
        rule = f"the best mean {score} over its seeds"
    return f"It was chosen before the test set was opened, on the validation images, by {rule}."


def summary_of(state: RunState) -> Summary:
    if state.head.command == "compare":
        return Summary()
    reported = [
        *(state.champions.values() if state.winner else state.candidates),
        *state.references,
    ]
    why = [_why_it_won(state)] if state.winner else []
    paragraphs = [" ".join(verdict(state)), " ".join([*why, *caveats(state)])]
    return Summary(
        "\n\n".join(map(note_text, filter(None, paragraphs))),
        {t.predictions_file: _model_summary(state, t) for t in reported if t.test},
    )
