"""Check without a GPU that `python -m benchmarks.gpu` will work on a bare GPU host.

It packs the checkout, unpacks it elsewhere, and runs the command there at toy size, offline, in an
environment that holds only the packages below and those that they require.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from benchmarks.common import RESULTS

PACKAGES = (
    "filelock hypothesis joblib numpy pillow psutil pytest pyyaml safetensors scipy torch "
    "torchvision"
).split()
ABSENT = "cv2 faiss huggingface_hub landrace mlflow pillow_heif pyarrow pydantic ray timm".split()
MOST_PACKED_BYTES = 60e6


def pack(archive: Path) -> None:
    """The tracked files as they are now, and new ones that git does not ignore."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with tarfile.open(archive, "w:gz") as tar:
        for name in subprocess.check_output(listing, text=True).split("\0"):
            if os.path.isfile(name):
                tar.add(name)


def with_requirements(packages: list[str]) -> list[metadata.Distribution]:
    """The installed packages of these names, and all that they require in turn."""
    found, waiting = {}, [(package, "") for package in packages]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in found:
            continue
        found[wanted] = metadata.distribution(name)
        for needed in map(Requirement, found[wanted].requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                waiting += [(needed.name, each) for each in ("", *needed.extras)]
    return list(found.values())


def bare_python(folder: Path) -> Path:
    """Make a virtual environment of links to this one's `PACKAGES`, and return its Python."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package in with_requirements(PACKAGES):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).is_symlink():
                (site / top).symlink_to(package.locate_file(top))
    return folder / "bin/python"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        archive, checkout, home = (Path(folder, n) for n in ("code.tar.gz", "checkout", "home"))
        pack(archive)
        size = archive.stat().st_size
        print(f"The checkout packs to {size / 1e6:.1f} MB.", flush=True)
        if size >= MOST_PACKED_BYTES:
            sys.exit(f"It must pack to under {MOST_PACKED_BYTES / 1e6:.0f} MB.")
        with tarfile.open(archive) as tar:
            tar.extractall(checkout, filter="data")
        home.mkdir()
        python = bare_python(Path(folder, "venv"))
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "HF_HOME": str(home / "huggingface"),
            "HF_HUB_OFFLINE": "1",
        }
        probe = "import importlib.util as u, sys; print(*filter(u.find_spec, sys.argv[1:]), end='')"
        found = subprocess.check_output([python, "-c", probe, *ABSENT], cwd=home, env=env)
        if found:
            sys.exit(f"A bare host lacks {found.decode()}, but this environment has them.")
        # As in the tests, this names a command that runs its arguments with only loopback.
        sandbox = os.environ.get("LANDRACE_TEST_SANDBOX", "").split()
        command = [*sandbox, python, "-m", "benchmarks.gpu", "--toy"]
        out = RESULTS.absolute() / "gpu-toy.json"
        return subprocess.call([*command, "--out", out], cwd=checkout, env=env)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.exit(main())
