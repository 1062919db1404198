"""What MLflow is told of the tuning of a user's own training."""

import math
from typing import Any

from landrace.runs.layout import REPORT
from landrace.runs.tuning import TunedCandidate, TuningState
from landrace.tracking.location import ORDER_METRIC
from landrace.tracking.writer import NAME_TAG, Writer


class TuningMirror(Writer[TuningState]):
    """Genes, scores and failures. The user's code and files stay in the run."""

    def _sync_candidate(self, candidate: TunedCandidate) -> None:
        name, standing = candidate.id, self.state.state_of(candidate)
        role = "winner" if candidate is self.state.winner else "candidate"
        if self._is_current(name, mark := f"{candidate.epochs} {standing} {role}"):
            return
        genes = " ".join(f"{gene}={value}" for gene, value in candidate.genes.items())
        title = "Winner: " * (role == "winner") + f"{name} {genes}"[:100]
        self._run(name, title, candidate.created)
        done = int((self._synced.get(name) or "0").split()[0])
        metrics = [
            (key, value, candidate.created + number / 1000, number)
            for number, report in enumerate(candidate.reports[done:], done + 1)
            for key, value in (report.extras | {"val_score": report.score}).items()
        ]
        at = (max(candidate.updated, candidate.created), candidate.epochs)
        metrics += [
            ("epochs_trained", candidate.epochs, *at),
            ("train_seconds", candidate.seconds, *at),
        ]
        ahead = math.atan(candidate.val_score or 0) / 4 + candidate.standing[0]
        metrics.append((ORDER_METRIC, ahead, self.state.time, self.state.journal.length))
        tags = {"state": standing, "role": role, NAME_TAG: title}
        if candidate.failure:
            tags |= {"failure": str(candidate.failure), "traceback": candidate.traceback[-5000:]}
        self._log(
            name,
            metrics,
            {"parents": " ".join(candidate.parents) or "none"} | candidate.genes,
            tags,
        )
        self._seal(name, standing, at[0], mark)

    def _sync_children(self) -> None:
        for candidate in self.state.candidates:
            self._sync_candidate(candidate)

    def _parent_files(self) -> dict[str, str]:
        return {REPORT: REPORT}

    def _parent_facts(self) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        state, step, tags = self.state, len(self.state.timeline), {}
        metrics: list[Any] = [("candidates", len(state.candidates), state.time, step)]
        if winner := state.winner:
            tags["winner"] = winner.id
            metrics.append(("winner_val_score", winner.score, state.time, step))
        return metrics, {"strategy": state.head.strategy, "epochs": state.head.rungs[-1]}, tags
