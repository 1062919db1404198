"""The papers' comparison table, from a `compare` run."""

import base64
import json
from collections import defaultdict
from functools import cached_property
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from landrace.core.errors import InputError
from landrace.core.state import RunState, Training
from landrace.report import figures
from landrace.report.folder import REPORT, SHARED_REPORT
from landrace.report.templating import latex_text, markdown_text, render, to_csv
from landrace.report.words import Predictions, data_lines
from landrace.train.metrics import full_metrics, intervals

RESULTS = "comparison.json"
_MACRO = ("precision", "recall", "specificity", "f1", "auc")
_HEADER = [
    *("Model", "Pretrained", "Size, px", "Epochs", "Parameters, M", "GMAC", "Latency, ms"),
    *("Accuracy", "95% interval", "Precision", "Recall", "Specificity", "F1", "AUC", "p vs best"),
]


class Comparison:
    def __init__(self, state: RunState) -> None:
        if state.ending != "finished":
            raise InputError(
                f"{state.store} is not finished. Run the same `compare` command again."
            )
        self.state, self.folds = state, state.settings["folds"]
        self.trainings: dict[str, list[Training]] = defaultdict(list)
        for training in sorted(state.trainings.values(), key=lambda t: t.fold):
            name = training.id.rsplit("-fold", 1)[0] if self.folds > 1 else training.id
            self.trainings[name].append(training)
        whole = {n: folds for n, folds in self.trainings.items() if all(t.test for t in folds)}
        found = {name: Predictions.read(state, *folds) for name, folds in whole.items()}
        self.models = dict(sorted(found.items(), key=lambda item: -item[1].correct.mean()))

    def _measure(self) -> list[dict[str, Any]]:
        from landrace.report.onnx import measure_latency

        classes, rows = self.state.classes, []
        for name, found in self.models.items():
            first, best = self.trainings[name][0], next(iter(self.models.values()))
            predicted = found.probabilities.argmax(1)
            row = {
                "model": name,
                **{
                    key: getattr(first.recipe, key)
                    for key in ("pretrained", "image_size", "epochs")
                },
                "parameters": first.parameters,
                "macs": first.macs,
                "latency_ms": measure_latency(first.recipe, len(classes)),
                "intervals": intervals(found.labels, predicted, found.groups, len(classes)),
                "p_value": None if found is best else found.p_value(best),
            }
            rows.append(row | full_metrics(found.labels, found.probabilities, classes))
        return rows

    def rows(self) -> list[dict[str, Any]]:
        """Kept in the run, so that the latencies stay those of the machine that made it."""
        if not self.state.store.exists(RESULTS):
            self.state.store.write(RESULTS, json.dumps(self._measure()).encode())
        return list(json.loads(self.state.store.read(RESULTS)))

    def table(self) -> list[list[str]]:
        return [_HEADER] + [
            [
                row["model"],
                "ImageNet" if row["pretrained"] else "no",
                *(str(row[key]) for key in ("image_size", "epochs")),
                f"{row['parameters'] / 1e6:.2f}",
                f"{row['macs'] / 1e9:.2f}",
                "no ONNX" if row["latency_ms"] is None else f"{row['latency_ms']:.1f}",
                f"{row['accuracy']:.3f}",
                "{:.3f} to {:.3f}".format(*row["intervals"]["accuracy"]),
                *(f"{row[f'macro_{name}']:.3f}" for name in _MACRO),
                "best" if row["p_value"] is None else f"{max(row['p_value'], 0.001):.3f}",
            ]
            for row in self.rows()
        ]

    def notes(self) -> list[str]:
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
                same = searched == self.state.head["data"]["pictures"]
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
            rf"\begin{{tabular}}{{ll{'r' * (len(_HEADER) - 2)}}}",
            r"\hline",
            header,
            r"\hline",
        ]
        return "\n".join([*lines, *rows, r"\hline", r"\end{tabular}", r"\end{table*}", ""])

    def figures(self) -> dict[str, Figure]:
        with matplotlib.rc_context(figures.STYLE):
            hits = figures.true_positives(self.models, self.state.classes)
            return {"roc": figures.roc_overlay(self.models), "true_positives": hits}

    @cached_property
    def _charts(self) -> dict[str, bytes]:
        return {name: figures.to_bytes(figure, "png") for name, figure in self.figures().items()}

    def html(self, photographs: bool = True) -> str:
        return render(
            "comparison.html.jinja",
            state=self.state,
            table=self.table(),
            notes=self.notes(),
            data_lines=list(data_lines(self.state.head["data"], file_names=photographs)),
            pictures={name: base64.b64encode(data).decode() for name, data in self._charts.items()},
        )


def write_comparison(state: RunState) -> None:
    comparison = Comparison(state)
    texts = {
        "comparison.md": comparison.markdown(),
        "comparison.csv": to_csv(
            [*comparison.table(), *([note] for note in comparison.notes()[1:])]
        ),
        "comparison.tex": comparison.latex(),
        REPORT: comparison.html(),
        SHARED_REPORT: comparison.html(photographs=False),
    }
    for name, text in texts.items():
        state.store.write(name, text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8"))
    for name, figure in comparison.figures().items():
        state.store.write(f"{name}.pdf", figures.to_bytes(figure, "pdf"))
