"""The figures of reports and comparisons."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from landrace.metrics.scores import answered_curve, roc_curves
from landrace.recipes.genes import Genome
from landrace.runs.base_state import BaseState
from landrace.runs.candidate import Candidate
from landrace.runs.predictions import Predictions
from landrace.runs.records import SCORES
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.text import count

PDF_MARK = b"/Creator (landrace)"
_CURVES_SHOWN, _LABELLED_CLASSES, _ANCESTORS = 40, 40, 16
# Class names are text, even with dollar signs in them.
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "landrace",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _figure(height: float = 3.6, width: float = 6.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def _short(name: str) -> str:
    name = "".join(sign if sign.isprintable() else " " for sign in name)
    return name if len(name) <= 28 else f"{name[:12]}…{name[-15:]}"


def drawable(classes: Sequence[str]) -> list[str]:
    """For a PDF, whose font lacks many scripts: such a name gives way to its number."""
    known = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    return [n if known.keys() >= {*map(ord, n)} else f"No. {k}" for k, n in enumerate(classes)]


def _legend(axes: Any, **options: Any) -> None:
    # Given explicitly, since matplotlib would hide a label that starts with an underscore.
    labelled = [
        a for a in [*axes.lines, *axes.collections] if not a.get_label().startswith("_child")
    ]
    axes.legend(labelled, [a.get_label() for a in labelled], frameon=False, fontsize=8, **options)


def _colours(state: RunState) -> dict[str, str]:
    families = sorted({t.family for t in state.trainings.values()}, reverse=True)
    return {family: f"C{number}" for number, family in enumerate(families)}


def to_bytes(figure: Figure, kind: str) -> bytes:
    """An `svg`, whose text the reader's own fonts draw, or a `pdf` that holds `PDF_MARK`."""
    file, undated = io.BytesIO(), {"Date": None} if kind == "svg" else {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(file, format=kind, dpi=130, metadata={"Creator": "landrace"} | undated)
    return file.getvalue()


def score_over_budget(
    state: BaseState,
    label: str,
    families: Mapping[str, str] | None = None,
    colours: Mapping[str, str] | None = None,
) -> Figure:
    """Each job's score against the budget spent, and the best so far."""
    figure, axes = _figure()
    timed = state.budget is None or state.budget.timed
    spent = np.array([p.spent_seconds / 60 if timed else p.spent_epochs for p in state.timeline])
    scores = np.array([point.val_score for point in state.timeline])
    kinds = np.array([(families or {}).get(point.training, "jobs") for point in state.timeline])
    for kind, colour in (colours or {"jobs": "C0"}).items():
        own = kinds == kind
        axes.scatter(spent[own], scores[own], s=14, color=colour, alpha=0.6, lw=0, label=kind)
    axes.step(
        spent, np.maximum.accumulate(scores), where="post", color="black", label="best so far"
    )
    axes.set(xlabel="Minutes" if timed else "Epochs", ylabel=label)
    _leave_out_far_scores(axes, scores)
    _legend(axes)
    return figure


def _leave_out_far_scores(axes: Any, scores: Any) -> None:
    """One score of a training that blew up would flatten all the others."""
    low, high = np.quantile(scores, 0.25), np.max(scores)
    if high > low and np.min(scores) < min(0, floor := low - 2 * (high - low)):
        axes.set_ylim(floor, high + 0.1 * (high - low))


def progress(state: RunState) -> Figure:
    families = {name: training.family for name, training in state.trainings.items()}
    return score_over_budget(state, f"Validation {SCORES[state.metric]}", families, _colours(state))


def reported_curves(ranked: Sequence[Candidate[str]]) -> Figure:
    """Score by epoch: the best candidate in colour, over the next best in grey."""
    figure, axes = _figure()
    for candidate in ranked[1:_CURVES_SHOWN]:
        axes.plot(range(1, candidate.epochs + 1), candidate.scores, ".-", color="0.85", lw=0.8)
    best = ranked[0]
    axes.plot(range(1, best.epochs + 1), best.scores, ".-", lw=2, label=best.id)
    axes.set(xlabel="Epoch", ylabel="Score")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _leave_out_far_scores(axes, [score for c in ranked[:_CURVES_SHOWN] for score in c.scores])
    _legend(axes)
    return figure


def size(state: RunState) -> Figure:
    """Score against the second objective, or else parameters, with the Pareto front."""
    figure, axes = _figure()
    measure = state.second_objective or "parameters"
    unit, label = {"parameters": (1e6, "Million parameters"), "macs": (1e9, "GMAC")}.get(
        measure, (1, "Latency, ms")
    )
    scored = state.ranked() + [r for r in state.references if r.val_score]
    for family, colour in _colours(state).items():
        for finished, name in ((False, f"{family}, stopped early"), (True, family)):
            own = [c for c in scored if c.family == family and c.finished == finished]
            points = ([c.size(measure) / unit for c in own], [c.val_score for c in own])
            axes.scatter(
                *points,
                s=22,
                edgecolors=colour,
                facecolors=colour if finished else "none",
                label=name,
            )
    best = state.front(measure)
    points = ([c.size(measure) / unit for c in best], [c.val_score for c in best])
    axes.step(*points, where="post", color="black", lw=1, label="Pareto front")
    axes.set(xscale="log", xlabel=label, ylabel=f"Validation {SCORES[state.metric]}")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=matplotlib.ticker.NullFormatter())
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    _legend(axes)
    return figure


def gene_importance(scored: Sequence[tuple[Genome, Sequence[float]]]) -> Figure | None:
    """From a random forest on the scores at the first rung, which every candidate has."""
    import pandas
    from sklearn.ensemble import RandomForestRegressor

    if len(scored) < 8:
        return None
    rung = min(len(scores) for _, scores in scored)
    genes = pandas.DataFrame(genome for genome, _ in scored)
    columns = {
        name: own.to_frame() if own.dtype.kind in "if" else pandas.get_dummies(own.map(str))
        for name, own in genes.items()
    }
    table = pandas.concat(columns, axis=1).astype(float)
    forest = RandomForestRegressor(100, min_samples_leaf=2, max_features=0.5, random_state=0)
    ranks = pandas.Series([scores[rung - 1] for _, scores in scored]).rank()
    forest.fit(table.fillna(table.median()).to_numpy(), ranks)
    shares = pandas.Series(forest.feature_importances_, table.columns.get_level_values(0))
    top = shares.groupby(level=0).sum().nlargest(10)[::-1]
    figure, axes = _figure()
    axes.barh(list(top.index), top.to_numpy())
    axes.set(xlabel=f"Share of the variation in rank after {count(rung, 'epoch')}")
    return figure


def ancestry(state: RunState, winner: Training) -> list[Training]:
    """The winner and its nearest ancestors, oldest first."""
    found = [winner]
    for training in found:
        found += [p for p in map(state.trainings.__getitem__, training.parents) if p not in found]
    return sorted(found[:_ANCESTORS], key=lambda training: training.created)


def curves(state: RunState, shown: Sequence[Training]) -> Figure:
    """Validation score by epoch: the `shown` trainings in colour, over the best in grey."""
    figure, axes = _figure()
    for training in state.ranked()[:_CURVES_SHOWN]:
        axes.plot(
            range(1, training.epochs + 1),
            [e.val_score(state.metric) for e in training.history],
            color="0.85",
            lw=0.8,
        )
    for training in shown:
        axes.plot(
            range(1, training.epochs + 1),
            [e.val_score(state.metric) for e in training.history],
            lw=2,
            marker=".",
            label=training.id,
        )
    axes.set(xlabel="Epoch", ylabel=f"Validation {SCORES[state.metric]}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)
    return figure


def losses(winner: Training) -> Figure:
    """Training and validation loss by epoch."""
    figure, axes = _figure()
    for key, label in (("train_loss", "training, augmented"), ("val_loss", "validation")):
        axes.plot(
            range(1, winner.epochs + 1),
            [getattr(e, key) for e in winner.history],
            marker=".",
            label=label,
        )
    axes.set(xlabel="Epoch", ylabel="Loss", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)
    return figure


def confusion(matrix: Any, classes: Sequence[str]) -> Figure:
    """The confusion matrix, shaded by each cell's share of its true class."""
    counts, few = np.array(matrix), len(classes) <= _LABELLED_CLASSES
    side = min(9, 4.2 + 0.2 * len(classes))
    figure, axes = _figure(side * 0.85, side + 0.5)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    # A square-root scale, so that a few errors show beside a full diagonal.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    number = "" if few else ", by its number in the table"
    axes.set(xlabel=f"Predicted class{number}", ylabel=f"True class{number}")
    if few:
        names = list(map(_short, classes))
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
    for row, column in zip(*counts.nonzero(), strict=True) if len(classes) <= 20 else ():
        ink = "white" if shares[row, column] > 0.4 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, fontsize=8)
    return figure


def answered(predictions: Predictions) -> Figure:
    """Accuracy against the share of images answered, the most confident first."""
    figure, axes = _figure()
    _, shares, accuracies = answered_curve(predictions.labels, predictions.probabilities)
    shown = shares >= min(0.1, shares[-1])
    axes.plot(shares[shown], accuracies[shown], marker="." if len(shares) < 30 else "")
    axes.set(xlabel="Share of the images answered", ylabel="Accuracy on those", xlim=(0, 1.02))
    return figure


def _roc_axes() -> tuple[Figure, Any]:
    figure, axes = _figure(4.2)
    axes.set(xlabel="False-positive rate", ylabel="True-positive rate")
    return figure, axes


def roc(predictions: Predictions, classes: Sequence[str]) -> Figure:
    """Each class against the rest, with the six worst named, and the macro mean."""
    figure, axes = _roc_axes()
    grid, by_class = roc_curves(predictions.labels, predictions.probabilities)
    worst_first = sorted(by_class, key=lambda k: np.trapezoid(by_class[k], grid))
    for k in worst_first[6:]:
        axes.plot(grid, by_class[k], color="0.85", lw=0.8)
    for k in worst_first[:6]:
        axes.plot(grid, by_class[k], lw=1.2, label=_short(classes[k]))
    axes.plot(grid, np.mean(list(by_class.values()), 0), color="black", lw=2, label="macro mean")
    _legend(axes, loc="lower right")
    return figure


def roc_overlay(models: Mapping[str, Predictions]) -> Figure:
    """One macro-mean ROC curve for each model."""
    figure, axes = _roc_axes()
    for name, predictions in models.items():
        grid, by_class = roc_curves(predictions.labels, predictions.probabilities)
        axes.plot(grid, np.mean(list(by_class.values()), 0), label=name)
    _legend(axes, loc="lower right", title="Macro mean over classes")
    return figure


def true_positives(models: Mapping[str, Predictions], classes: Sequence[str]) -> Figure:
    """Each model's correct answers in each class, beside the class's number of test images."""
    figure, axes = _figure(1.6 + 0.26 * len(classes), 7)
    rows = np.arange(len(classes))
    for number, (name, p) in enumerate(models.items()):
        offset = 0.6 * (number + 0.5) / len(models) - 0.3
        axes.scatter(
            np.bincount(p.labels, p.correct, len(classes)), rows + offset, s=16, label=name
        )
    totals = np.bincount(next(iter(models.values())).labels, minlength=len(classes))
    axes.scatter(totals, rows, marker="|", s=160, color="black", label="all test images")
    axes.set_yticks(rows, list(map(_short, classes)), fontsize=8)
    axes.set(xlabel="True positives", ylim=(len(classes) - 0.5, -0.5))
    _legend(axes, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
