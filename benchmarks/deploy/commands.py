"""Time the commands that follow a search, on one picture and on many."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import landrace
from benchmarks.common import print_table
from landrace.deploy.model import image_files
from landrace.util.machine import cores


def seconds(*words: object, tries: int = 1) -> float:
    """The quickest of some tries."""
    times = []
    for _ in range(tries):
        began = time.perf_counter()
        subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return min(times)


def bare_rate(model: Path, files: list[str]) -> float:
    """Images a second through ONNX Runtime alone, with a decoding thread on each core."""
    options, size = onnxruntime.SessionOptions(), landrace.load_model(model).info.preprocessing
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model / "model.onnx", options)

    def classify(file: str) -> object:
        image = Image.open(file).convert("RGB").resize((size.width, size.height), Image.BILINEAR)
        pixels = np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255
        return session.run(["probabilities"], {"images": pixels})

    began = time.perf_counter()
    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(classify, files))
    return len(files) / (time.perf_counter() - began)


def main(run: str, data: Path, family: str | None) -> None:
    files, command = image_files([data])[0], ("-m", "landrace")
    with tempfile.TemporaryDirectory() as scratch:
        model, which = Path(scratch, "model"), ["--family", family] if family else ["--single"]
        load = f"import landrace; landrace.load_model({str(model)!r})"
        times = {
            "`export`": seconds(*command, "export", run, "--to", model, *which),
            "`status`": seconds(*command, "status", run, tries=2),
            "`report`": seconds(*command, "report", run, "--to", Path(scratch, "report.html")),
            "`load_model`, with Python's start": seconds("-c", load, tries=3),
            "`predict`, one picture": seconds(*command, "predict", model, files[0], tries=3),
            f"`predict`, {len(files):,}": (folder := seconds(*command, "predict", model, data)),
            f"`evaluate`, {len(files):,}": seconds(*command, "evaluate", model, data),
        }
        bare = bare_rate(model, files[:2000])
    print_table(["Command", "Seconds"], [[name, f"{value:.2f}"] for name, value in times.items()])
    print(f"Images a second: {len(files) / folder:.0f}, and {bare:.0f} in bare ONNX Runtime.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--data", type=Path, required=True, help="class folders")
    parser.add_argument("--family")
    main(**vars(parser.parse_args()))
