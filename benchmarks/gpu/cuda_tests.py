"""Run the CUDA tests, or at toy size their twins on the CPU."""

import os
import sys

import pytest

from benchmarks.gpu.part import Record, part_parser, run_part

FILES = ["tests/train/test_training.py"]


class Outcomes:
    """A pytest plugin that records the outcomes so far after each test."""

    def __init__(self, record: Record) -> None:
        self.record, self.passed, self.failed, self.skipped = record, 0, {}, []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed[report.nodeid] = report.longreprtext[-2000:]
        elif report.skipped:
            self.skipped.append(report.nodeid)
        elif report.when == "call":
            self.passed += 1
        else:
            return
        self.record(passed=self.passed, failed=self.failed, skipped=self.skipped)


def run(record: Record, toy: bool) -> None:
    # A host's own plugins are not needed, and some take seconds to import.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    outcomes = Outcomes(record)
    options = ["-k", "cpu" if toy else "cuda", "-v", "--tb=short", "-p", "no:cacheprovider"]
    if status := pytest.main([*FILES, *options], [outcomes]):
        sys.exit(int(status))
    if outcomes.skipped:
        sys.exit(f"{len(outcomes.skipped)} tests were skipped, though all must run here.")


if __name__ == "__main__":
    run_part(run, part_parser(__doc__))
