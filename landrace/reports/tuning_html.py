"""The report on the tuning of a user's own training."""

import base64
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from landrace.reports import figures
from landrace.reports.spending import budget_line
from landrace.reports.tuning import genes_words, score_words, tuning_caveats, tuning_verdict
from landrace.runs.tuning import TuningState
from landrace.util.files import write_outputs
from landrace.util.text import render

_LEADERS, _FAILURES = 25, 10


class TuningReport:
    """At any stage of the run."""

    def __init__(self, state: TuningState) -> None:
        self.state = state

    def figures(self) -> dict[str, Figure]:
        if not (ranked := self.state.ranked()):
            return {}
        with matplotlib.rc_context(figures.STYLE):
            made = {
                "progress": figures.score_over_budget(self.state, "Score"),
                "curves": figures.reported_curves(ranked),
                "genes": figures.gene_importance([(c.genes, c.scores) for c in ranked]),
            }
        return {name: figure for name, figure in made.items() if figure}

    def html(self) -> str:
        state = self.state
        pictures = {name: figures.to_bytes(each, "svg") for name, each in self.figures().items()}
        return render(
            __package__,
            "tuning.html.jinja",
            state=state,
            verdict=tuning_verdict(state),
            caveats=list(tuning_caveats(state)),
            spent=budget_line(state, state.spent),
            leaders=state.ranked()[:_LEADERS],
            failures=[candidate for candidate in state.candidates if candidate.failure][:_FAILURES],
            pictures={name: base64.b64encode(data).decode() for name, data in pictures.items()},
            genes_words=genes_words,
            score_words=score_words,
        )

    def write_parts(self, folder: Path) -> None:
        """Each figure as PDF."""
        charts = {
            folder / f"{n}.pdf": figures.to_bytes(f, "pdf") for n, f in self.figures().items()
        }
        write_outputs(charts, figures.PDF_MARK)
