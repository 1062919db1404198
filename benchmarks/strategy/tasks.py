"""LCBench and NAS-Bench-Macro as tasks that any optimizer can be run on."""

import json
from functools import cache
from random import Random

import numpy as np

from benchmarks.common import data_folder
from landrace.recipes.genes import Choice, Float, Int

DEVELOPMENT = (
    "3945 7593 126025 146212 167104 167152 167168 167200 168330 168908 189862 189906".split()
)


class SpentError(Exception):
    """The budget is used up."""


@cache
def _lcbench():
    # Imported after landrace, which switches its telemetry off.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    folder = data_folder() / "lcbench"
    codes = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"]
    listed = json.loads((folder / "config_space.json").read_text())["hyperparameters"][0]["choices"]
    return onnxruntime.InferenceSession(folder / "model.onnx", options), codes, listed


def reporting_tasks() -> list[str]:
    """The LCBench tasks on which no default was chosen."""
    return [task for task in _lcbench()[2] if task not in DEVELOPMENT]


def _query(task: str, rows: np.ndarray) -> np.ndarray:
    session, codes, _ = _lcbench()
    code = np.full((len(rows), 1), codes[task], np.int32)
    return session.run(None, {"x_cat": code, "x_cont": rows.astype(np.float32)})[0]


@cache
def _top_and_median(task: str) -> tuple[float, float]:
    finals = _query(task, _random_finals())[:, 1]
    return float(finals.max()), float(np.median(finals))


@cache
def _random_finals() -> np.ndarray:
    rng, genes = Random(0), LcBench.space.values()
    return np.array([[52, *(gene.value(rng.random()) for gene in genes)] for _ in range(20_000)])


class CurveTask:
    """Known learning curves. It charges only for epochs that a genome has not yet run."""

    space: dict

    def __init__(self, top: float, median: float, stop_after: int) -> None:
        self.top, self.median, self.stop_after = top, median, stop_after
        self.regrets: list[float] = []
        self.seconds: list[float] = []
        self._trained: dict[tuple, tuple[np.ndarray, int]] = {}
        self._best = -np.inf

    def feasible(self, genes) -> bool:
        return True

    def curve(self, genes) -> np.ndarray:
        """Columns of seconds so far and validation accuracy, free of charge."""
        raise NotImplementedError

    def regret(self, accuracy: float) -> float:
        return float((self.top - accuracy) / (self.top - self.median))

    def train(self, genes, epochs: int) -> list[float]:
        """The validation accuracy after each of the first `epochs`."""
        key = tuple(genes[name] for name in self.space)
        curve, done = self._trained.get(key) or (self.curve(genes), 0)
        for epoch in range(done, epochs):
            if len(self.regrets) == self.stop_after:
                raise SpentError
            self._best = max(self._best, curve[epoch, 1])
            self.regrets.append(self.regret(self._best))
            self.seconds.append(float(curve[epoch, 0] - (curve[epoch - 1, 0] if epoch else 0)))
        self._trained[key] = (curve, max(done, epochs))
        return curve[:epochs, 1].tolist()


class LcBench(CurveTask):
    """One of its tasks."""

    space = {
        "batch_size": Int(16, 512, log=True),
        "learning_rate": Float(1e-4, 0.1, log=True),
        "momentum": Float(0.1, 0.99),
        "weight_decay": Float(1e-5, 0.1),
        "num_layers": Int(1, 5),
        "max_units": Int(64, 1024, log=True),
        "max_dropout": Float(0, 1),
    }
    max_epochs = 52
    budget = 20 * 52

    def __init__(self, task: str, stop_after: int = budget) -> None:
        super().__init__(*_top_and_median(task), stop_after)
        self.task = task

    def curve(self, genes) -> np.ndarray:
        rows = np.array([[epoch, *(genes[name] for name in self.space)] for epoch in range(1, 53)])
        curve = _query(self.task, rows)[:, :2]
        # The surrogate's times are not quite monotonic.
        curve[:, 0] = np.maximum.accumulate(curve[:, 0].clip(0))
        return curve


@cache
def _macro() -> dict:
    return json.loads((data_folder() / "nas-bench-macro/cifar10.json").read_text())


class NasBenchMacro:
    """Each evaluation is one of an architecture's three runs. Regret is in points of accuracy."""

    space = {f"layer{layer}": Choice("0", "1", "2") for layer in range(8)}
    max_epochs = 1
    budget = 100
    _FREE_REFUSALS = 5000

    def __init__(self, seed: int, limited: bool) -> None:
        table = _macro()
        self.limit = max(row["flops"] for row in table.values()) / (2 if limited else 1)
        self.top = max(row["mean_acc"] for row in table.values() if row["flops"] <= self.limit)
        self.regrets: list[float] = []
        self._rng, self._pick, self._refused = Random(f"noise {seed}"), (0.0, 0.0), 0

    def _row(self, genes) -> dict:
        return _macro()["".join(genes[name] for name in self.space)]

    def feasible(self, genes) -> bool:
        return self._row(genes)["flops"] <= self.limit

    def train(self, genes, epochs: int) -> list[float]:
        if len(self.regrets) == self.budget or self._refused == self._FREE_REFUSALS:
            raise SpentError
        if not self.feasible(genes):
            self._refused += 1
            return [0.0]
        row = self._row(genes)
        seen = self._rng.choice(row["test_acc"])
        if seen > self._pick[0]:
            self._pick = (seen, row["mean_acc"])
        self.regrets.append(self.top - self._pick[1])
        return [seen]
