import subprocess
import sys
import zipfile
from shutil import copy, copytree, ignore_patterns

from tests.support.commands import ROOT


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    copytree(ROOT / "landrace", tmp_path / "landrace", ignore=ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        copy(ROOT / name, tmp_path)
    files = {
        p.relative_to(tmp_path).as_posix() for p in tmp_path.glob("landrace/**/*") if p.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == files
