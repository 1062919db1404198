"""Check that Syne Tune makes the same runs with and without `quick_trees`."""

import argparse

from benchmarks.strategy.peers import run_stock_syne_tune, run_syne_tune
from benchmarks.strategy.replay import play
from benchmarks.strategy.tasks import DEVELOPMENT, LcBench, NasBenchMacro


def main() -> None:
    for make in (lambda: LcBench(DEVELOPMENT[0]), lambda: NasBenchMacro(0, limited=False)):
        stock, quick = (play(run, make(), 0) for run in (run_stock_syne_tune, run_syne_tune))
        if stock != quick:
            raise SystemExit("The quick trees changed Syne Tune's run.")
    print("Syne Tune's runs are the same with and without the quick trees.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
