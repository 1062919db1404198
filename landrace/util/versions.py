"""The software that a result came from."""

import platform
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import landrace

_MUST_MATCH = ("landrace_source", "torch", "timm", "pillow")


def versions() -> dict[str, str]:
    """Those of landrace, Python and the main libraries, and a hash of landrace's own source."""
    # Two checkouts share a version number long after their code differs.
    source = sha256()
    for file in sorted(Path(landrace.__file__).parent.rglob("*.py"), key=Path.as_posix):
        source.update(file.read_text(encoding="utf-8").encode())
    return {
        "landrace": landrace.__version__,
        "landrace_source": source.hexdigest()[:12],
        "python": platform.python_version(),
        **{
            name: version(name)
            for name in ("torch", "timm", "ray", "mlflow", "deap", "numpy", "pillow")
        },
    }


def mismatch(expected: dict[str, str]) -> str:
    """How this node differs from the driver in what decides a result, or nothing."""
    own = versions()
    for name in (name for name in _MUST_MATCH if own[name] != expected[name]):
        return (
            f"The node {platform.node()} has {name} {own[name]}, but the driver has "
            f"{expected[name]}. Install the same on every node, with `ray up` for example."
        )
    return ""
