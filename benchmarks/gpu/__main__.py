"""Run the CUDA tests and every GPU benchmark within eight minutes, and write one JSON file.

It needs no network, data, Ray or pretrained weights. Run it from the top of the checkout.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import RESULTS
from benchmarks.gpu.part import recorded_figures

_ERROR_CHARACTERS = 4000
# On a busy machine, threads that wait for each other cost more than a toy's arithmetic.
_TOY_ENVIRONMENT = {"OMP_NUM_THREADS": "1"}


class Part(NamedTuple):
    name: str
    seconds: float
    command: list[str]
    """What follows `python -m`."""


def parts(data: Path, draw: bool) -> list[Part]:
    """In order. The limits add up to 465 s, which leaves 15 s of the eight minutes for kills."""

    def part(name: str, seconds: float, module: str, *words: object) -> Part:
        return Part(name, seconds, [f"benchmarks.gpu.{module}", *map(str, words)])

    cases = {"resnet18@128": 35, "resnet50@224": 40, "pddnet@224": 40, "resnet197@224": 75}
    return [
        part("host", 35, "host"),
        *([part("images", 15, "images", data)] if draw else []),
        part("tests", 70, "cuda_tests"),
        *(part(f"throughput {c}", limit, "throughput", c, data) for c, limit in cases.items()),
        part("streaming", 55, "streaming"),
        part("sharing", 100, "sharing"),
    ]


def run_process(part: Part, seconds: float, toy: bool) -> dict:
    """The outcome of a part in a process of its own, with what it recorded before any failure."""
    began = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        figures, log = Path(scratch, "figures.jsonl"), Path(scratch, "log")
        command = [sys.executable, "-u", "-m", *part.command, "--figures", figures]
        with log.open("wb") as output:
            process = subprocess.Popen(
                command + ["--toy"] * toy,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # A part that is killed leaves gigabytes of temporary files.
                env=os.environ | {"TMPDIR": scratch} | (_TOY_ENVIRONMENT if toy else {}),
                start_new_session=True,
            )
        try:
            code = process.wait(seconds)
            failure = f"exit status {code}" if code else None
        except subprocess.TimeoutExpired:
            failure = f"timed out after {seconds:.0f} s"
        finally:
            # The whole group, since a loader or a rehearsal that is left would hold the GPU.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
        outcome = {
            "status": "failed" if failure else "passed",
            "seconds": round(time.monotonic() - began, 1),
            "figures": recorded_figures(figures),
        }
        if failure:
            printed = log.read_text(errors="replace")[-_ERROR_CHARACTERS:]
            outcome |= {"error": failure, "output": printed}
    return outcome


def _write(report: dict, out: Path) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    draft.write_text(json.dumps(report, indent=2) + "\n")
    draft.replace(out)


def run_all(chosen: list[Part], report: dict, out: Path, toy: bool) -> int:
    """Run each part, rewriting `out` after it. Returns the command's exit status."""
    began = deadline = time.monotonic()
    outcomes = {part.name: {"status": "not run"} for part in chosen}
    for part in chosen:
        # A part gets its own limit, and whatever the parts before it did not use.
        deadline += part.seconds
        outcome = outcomes[part.name] = run_process(part, deadline - time.monotonic(), toy)
        print(f"{part.name}: {outcome['status']} in {outcome['seconds']} s", flush=True)
        if "error" in outcome:
            print(f"{outcome['output'].rstrip()}\n({outcome['error']})", file=sys.stderr)
            if part.name == "host" and not toy:
                print("No usable GPU was found. --toy runs toy sizes on the CPU.", file=sys.stderr)
                return 2
        passed = all(each["status"] == "passed" for each in outcomes.values())
        seconds = round(time.monotonic() - began, 1)
        _write(report | {"passed": passed, "seconds": seconds, "parts": outcomes}, out)
    print(f"{'All parts passed' if passed else 'A part failed'} in {seconds} s. See {out}.")
    return 0 if passed else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="class folders under train/ and validation/; by default, leaves are drawn",
    )
    parser.add_argument("--out", type=Path, metavar="FILE", default=RESULTS / "gpu.json")
    parser.add_argument("--toy", action="store_true", help="toy sizes on the CPU, as a check")
    options = parser.parse_args()
    data = options.data
    if data and not all((data / split).is_dir() for split in ("train", "validation")):
        parser.error(f"{data} must hold train/ and validation/, each with a folder for each class")
    if options.out.is_dir():
        parser.error(f"{options.out} is a folder, but --out names a file")
    report = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "sizes": "toy, on the CPU: the figures mean nothing" if options.toy else "full",
        "weights": "none: landrace and the stock loop both train from scratch",
        "data": data.resolve().name if data else "synthetic leaves",
    }
    # A part has a session of its own, so no signal to this command would reach it.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(130))
    with tempfile.TemporaryDirectory() as drawn:
        return run_all(parts(data or Path(drawn), not data), report, options.out, options.toy)


if __name__ == "__main__":
    sys.exit(main())
