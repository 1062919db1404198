"""The report: one HTML file that needs no network, and on request its parts as files."""

import base64
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from landrace.metrics.doubts import screening_doubts
from landrace.metrics.scores import full_metrics
from landrace.reports import figures
from landrace.reports.answered import answered_table, confidence_lines
from landrace.reports.comparison import Comparison
from landrace.reports.status import result_of
from landrace.reports.summary import summary_of
from landrace.reports.tuning_html import TuningReport
from landrace.reports.words import caveats, data_lines, predictions_of, verdict
from landrace.runs.layout import COPIES_PICTURE, REPORT, SHARED_REPORT
from landrace.runs.manifest import Manifest
from landrace.runs.records import SCORES
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.runs.tuning import TuningState
from landrace.util.files import write_outputs
from landrace.util.text import count, render, to_csv
from landrace.util.units import compact, duration

REPORT_MARK = b"<title>landrace: "
_LEADERS, _LISTED_FILES = 25, 200


class Report:
    """Of a search or a training, at any stage."""

    def __init__(self, state: RunState) -> None:
        self.state = state
        self.subject = state.winner or next(iter(state.ranked()), None)
        self.manifest = Manifest.read(state.store)
        self.predictions = self.metrics = None
        if self.subject and self.subject.test:
            self.predictions = found = predictions_of(state, self.subject)
            self.metrics = full_metrics(found.labels, found.probabilities, state.classes)

    def _results(self) -> list[Training]:
        champions = sorted(self.state.champions.values(), key=lambda c: c is not self.subject)
        shown = champions or ([self.subject] if self.subject else [])
        return shown + [r for r in self.state.references if r.history]

    def figures(self, classes: Sequence[str]) -> dict[str, Figure]:
        state, made = self.state, dict[str, Figure | None]()
        with matplotlib.rc_context(figures.STYLE):
            if self.subject and state.head.command == "search":
                made["progress"], made["size"] = figures.progress(state), figures.size(state)
                bred = [(c.shown_genes, c.scores) for c in state.ranked() if c.evolved]
                made["genes"] = figures.gene_importance(bred)
            if self.subject:
                made["curves"] = figures.curves(state, self._results())
                made["losses"] = figures.losses(self.subject) if self.subject.epochs > 1 else None
            if self.predictions and self.metrics:
                made["confusion"] = figures.confusion(self.metrics["confusion"], classes)
                made["roc"] = figures.roc(self.predictions, classes)
                made["answered"] = figures.answered(self.predictions)
        return {name: figure for name, figure in made.items() if figure}

    def _answers(self) -> list[dict[str, Any]]:
        found, classes = self.predictions, self.state.classes
        if not found:
            return []
        # Rows of the cache follow the pixels' names, as the manifest does.
        return [
            {
                "path": self.manifest.images[row].path,
                "label": classes[label],
                "predicted": classes[odds.argmax()],
                "confidence": float(odds.max()),
            }
            for row, label, odds in zip(found.rows, found.labels, found.probabilities, strict=True)
        ]

    @cached_property
    def _charts(self) -> dict[str, bytes]:
        return {
            name: figures.to_bytes(each, "svg")
            for name, each in self.figures(self.state.classes).items()
        }

    def html(self, photographs: bool = True) -> str:
        """Without `photographs`, it also names no file."""
        state, answers, store = self.state, self._answers(), self.state.store
        pictures = dict(self._charts)
        if photographs and store.exists(COPIES_PICTURE):
            pictures["copies"] = store.read(COPIES_PICTURE)
        left_out = [(i.path, i.left_out) for i in self.manifest.images if i.left_out]
        skipped = [(file.path, file.reason) for file in self.manifest.skipped]
        mistakes = self.predictions.mistakes if self.predictions and photographs else []
        doubts = screening_doubts(state) if photographs else None
        return render(
            __package__,
            "report.html.jinja",
            state=state,
            photographs=photographs,
            subject=self.subject,
            verdict=verdict(state),
            caveats=list(caveats(state)),
            score=SCORES[state.metric],
            results=[(training, result_of(training)) for training in self._results()],
            leaders=state.ranked()[:_LEADERS],
            failures=[t for t in state.trainings.values() if t.failure][:_LEADERS],
            ancestry=figures.ancestry(state, state.winner) if state.winner else [],
            pictures={name: base64.b64encode(data).decode() for name, data in pictures.items()},
            metrics=self.metrics,
            answered=self.metrics and answered_table(self.metrics),
            confidences=list(confidence_lines(self.metrics)) if self.metrics else [],
            count=count,
            mistakes=[answers[mistake.index] | vars(mistake) for mistake in mistakes],
            doubts=doubts,
            doubted=[(d, self.manifest.images[d.row]) for d in doubts.found] if doubts else [],
            data_lines=list(data_lines(state.head.data, file_names=photographs)),
            unused=(skipped + left_out)[:_LISTED_FILES] if photographs else [],
            compact=compact,
            duration=duration,
        )

    def write_parts(self, folder: Path) -> None:
        """Each figure as PDF, and the test predictions as CSV."""
        charts = {
            folder / f"{n}.pdf": figures.to_bytes(f, "pdf")
            for n, f in self.figures(figures.drawable(self.state.classes)).items()
        }
        write_outputs(charts, figures.PDF_MARK)
        if self.predictions:
            answers = zip(self._answers(), self.predictions.probabilities.tolist(), strict=True)
            header = [
                "path",
                "label",
                "predicted",
                "confidence",
                *(f"p({c})" for c in self.state.classes),
            ]
            table = to_csv([header, *([*answer.values(), *odds] for answer, odds in answers)])
            mark = b"path,label,predicted,confidence,"
            write_outputs({folder / "predictions.csv": table.encode("utf-8-sig")}, mark)


def report_of(state: RunState | TuningState) -> Report | Comparison | TuningReport:
    return TuningReport(state) if isinstance(state, TuningState) else _report_on_images(state)


def _report_on_images(state: RunState) -> Report | Comparison:
    return Comparison(state) if state.head.command == "compare" else Report(state)


def write_reports(state: RunState) -> None:
    """The run's own report, and what may go to an MLflow server."""
    report = _report_on_images(state)
    state.store.write(REPORT, report.html().encode())
    state.store.write(SHARED_REPORT, report.html(photographs=False).encode())
    summary_of(state).write(state.store)
