"""The papers' comparison table, from a `compare` run."""

import base64
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from landrace.metrics.intervals import intervals
from landrace.metrics.scores import full_metrics
from landrace.reports import figures
from landrace.reports.words import data_lines, p_value, predictions_of
from landrace.runs.layout import COMPARISON, REPORT, SHARED_REPORT
from landrace.runs.state import RunState
from landrace.scheduling.pipelines import fold_name
from landrace.util.errors import InputError
from landrace.util.text import latex_text, markdown_text, render, to_csv

_MACRO = {
    "Precision": "precision",
    "Recall": "recall",
    "Specificity": "specificity",
    "F1": "f1",
    "AUC": "auc",
}
_GRADED = {"Kappa": "kappa", "Mean error": "mean_error"}
BRIEF_COLUMNS = (
    "Model",
    "Parameters, M",
    "Latency, ms",
    "Accuracy",
    "95% interval",
    "F1",
    "p vs best",
)


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """A model's line of the table, by column."""
    return {
        "Model": row["model"],
        "Pretrained": "ImageNet" if row["pretrained"] else "no",
        "Size, px": str(row["image_size"]),
        "Epochs": str(row["epochs"]),
        "Parameters, M": f"{row['parameters'] / 1e6:.2f}",
        "GMAC": f"{row['macs'] / 1e9:.2f}",
        "Latency, ms": "no ONNX" if row["latency_ms"] is None else f"{row['latency_ms']:.1f}",
        "Accuracy": f"{row['accuracy']:.3f}",
        "95% interval": "{:.3f} to {:.3f}".format(*row["intervals"]["accuracy"]),
        **{column: f"{row[f'macro_{name}']:.3f}" for column, name in _MACRO.items()},
        **{column: f"{row[name]:.3f}" for column, name in _GRADED.items() if name in row},
        "p vs best": "best" if row["p_value"] is None else f"{max(row['p_value'], 0.001):.3f}",
    }


class Comparison:
    """Each recipe's test answers over all its folds, the most accurate first."""

    def __init__(self, state: RunState) -> None:
        if state.ending != "finished":
            raise InputError(
                f"{state.store} is not finished. Run the same `compare` command again."
            )
        self.state, self.folds = state, state.head.folds
        self.trainings = {
            name: [state.trainings[fold_name(name, fold, self.folds)] for fold in range(self.folds)]
            for name in state.head.recipes
        }
        tested = {n: folds for n, folds in self.trainings.items() if all(t.test for t in folds)}
        found = {name: predictions_of(state, *folds) for name, folds in tested.items()}
        self.models = dict(sorted(found.items(), key=lambda item: -item[1].correct.mean()))

    def _measure(self) -> list[dict[str, Any]]:
        from landrace.deploy.onnx import measure_latency

        classes, rows = self.state.classes, []
        for name, found in self.models.items():
            first, best = self.trainings[name][0], next(iter(self.models.values()))
            row = {
                "model": name,
                "pretrained": first.recipe.pretrained,
                "image_size": first.recipe.image_size,
                "epochs": first.recipe.epochs,
                "parameters": first.parameters,
                "macs": first.macs,
                "latency_ms": measure_latency(first.recipe, len(classes)),
                "intervals": intervals(found.labels, found.predicted, found.groups, len(classes)),
                "p_value": None if found is best else p_value(found, best),
            }
            grades = first.recipe.data.grades(classes)
            rows.append(row | full_metrics(found.labels, found.probabilities, classes, grades))
        return rows

    def rows(self) -> list[dict[str, Any]]:
        """Kept in the run, so that the latencies stay those of the machine that made it."""
        store, name = self.state.store, f"{COMPARISON}.json"
        if not store.exists(name):
            store.write(name, json.dumps(self._measure()).encode())
        return list(json.loads(store.read(name)))

    def table(self, columns: Sequence[str] = ()) -> list[list[str]]:
        """The header and the rows, with all columns unless some are named."""
        lines = list(map(_cells, self.rows()))
        header = list(columns or (lines[0] if lines else ["Model"]))
        return [header, *([line[column] for column in header] for line in lines)]

    def notes(self) -> list[str]:
        """The protocol, and then any warnings."""
        protocol = (
            f"{self.folds}-fold cross-validation, with the confusion matrices summed"
            if self.folds > 1
            else "One training each, scored on the test split"
        )
        notes = [
            f"{protocol}. Precision, recall, specificity, F1 and AUC are macro means. p is "
            "a paired permutation test of accuracy over whole groups, not corrected for the number "
            "of rows. Latency is of the ONNX model at batch one on one thread."
        ]
        for name, folds in self.trainings.items():
            notes += [
                f"{t.id} failed, so {name} has no row: {t.failure}." for t in folds if t.failure
            ]
            if (searched := folds[0].recipe.searched_on) and self.folds > 1:
                same = searched == self.state.head.data.pictures
                where = (
                    "this same data, so" if same else "other data. If that shares images with this,"
                )
                notes.append(
                    f"{name} was chosen by a search on {where} its score here is optimistic."
                )
        return notes

    def markdown(self) -> str:
        header, *rows = ([markdown_text(cell) for cell in row] for row in self.table())
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        return "\n\n".join(["\n".join(lines), *map(markdown_text, self.notes())]) + "\n"

    def latex(self) -> str:
        header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in self.table())
        caption = latex_text(" ".join(self.notes()))
        lines = [r"\begin{table*}", r"\centering\scriptsize", rf"\caption{{{caption}}}"]
        lines += [
            rf"\begin{{tabular}}{{ll{'r' * (len(self.table()[0]) - 2)}}}",
            r"\hline",
            header,
            r"\hline",
        ]
        return "\n".join([*lines, *rows, r"\hline", r"\end{tabular}", r"\end{table*}", ""])

    def figures(self, classes: Sequence[str]) -> dict[str, Figure]:
        with matplotlib.rc_context(figures.STYLE):
            hits = figures.true_positives(self.models, classes)
            return {"roc": figures.roc_overlay(self.models), "true_positives": hits}

    @cached_property
    def _charts(self) -> dict[str, bytes]:
        drawn = self.figures(self.state.classes)
        return {name: figures.to_bytes(figure, "svg") for name, figure in drawn.items()}

    def html(self, photographs: bool = True) -> str:
        return render(
            __package__,
            "comparison.html.jinja",
            state=self.state,
            table=self.table(),
            notes=self.notes(),
            data_lines=list(data_lines(self.state.head.data, file_names=photographs)),
            pictures={name: base64.b64encode(data).decode() for name, data in self._charts.items()},
        )


def write_comparison(state: RunState) -> None:
    comparison = Comparison(state)
    texts = {
        f"{COMPARISON}.md": comparison.markdown(),
        f"{COMPARISON}.csv": to_csv(
            [*comparison.table(), *([note] for note in comparison.notes()[1:])]
        ),
        f"{COMPARISON}.tex": comparison.latex(),
        REPORT: comparison.html(),
        SHARED_REPORT: comparison.html(photographs=False),
    }
    for name, text in texts.items():
        state.store.write(name, text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8"))
    for name, figure in comparison.figures(figures.drawable(state.classes)).items():
        state.store.write(f"{name}.pdf", figures.to_bytes(figure, "pdf"))
