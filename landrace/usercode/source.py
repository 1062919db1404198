"""A user's training, from a file or from a function: how the driver and a worker each load it."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cloudpickle

from landrace.recipes.genes import Gene
from landrace.usercode.files import CodeFiles, fingerprint
from landrace.util.errors import InputError, suggest

Train = Callable[[Any], object]
Loaded = tuple[Train, Mapping[str, Gene]]


def users_traceback(error: BaseException) -> str:
    """From the user's first frame on."""
    shown = traceback.TracebackException.from_exception(error)
    ours = (str(Path(__file__).parents[1]), "<frozen ")
    while shown.stack and shown.stack[0].filename.startswith(ours):
        del shown.stack[0]
    return "".join(shown.format()).strip()


def refuse_while_importing() -> None:
    """A file that starts its own tuning as it is imported would do so on every worker too."""
    if any(frame.f_code is Source.load.__code__ for frame, _ in traceback.walk_stack(None)):
        raise InputError(
            'Call run_tuning under `if __name__ == "__main__":`, or from another file.'
        )


def _import(file: Path) -> Loaded:
    """Under its own name, so that `pickle` finds its classes again on another worker."""
    taken = file.stem in sys.stdlib_module_names or file.stem in sys.modules
    spec = spec_from_file_location(f"{file.stem}_tuned" if taken else file.stem, file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    with patch.object(sys, "argv", [str(file)]):
        spec.loader.exec_module(module)
    for name in ("space", "train"):
        if not hasattr(module, name):
            hint = suggest(name, [own for own in vars(module) if own[0] != "_"] or ["nothing"])
            raise InputError(f"{file} defines no `{name}`. {hint * hint.startswith('Did')}".strip())
    return module.train, module.space


@dataclass(frozen=True)
class Source:
    """What a worker needs, besides the code's files, to get the function and the space."""

    folder: Path | None
    """Of the code, on the driver's machine. A notebook has none."""
    entry: str
    """The file that defines the training."""
    pickled: bytes | None = None
    """The function and the space, if they were given in Python."""

    def load(self, folder: Path) -> Loaded:
        """`folder` holds the code's files."""
        sys.path.insert(0, str(folder))
        if self.pickled:
            loaded: Loaded = cloudpickle.loads(self.pickled)
            return loaded
        return _import(folder / self.entry)


@dataclass
class UserTraining:
    """On the driver."""

    name: str
    space: Mapping[str, Gene]
    source: Source
    files: CodeFiles
    fingerprints: dict[str, str]

    @classmethod
    def from_file(cls, file: Path) -> "UserTraining":
        file = checked_file(file)
        source, files = Source(file.parent, file.name), CodeFiles.beside(file.parent, file.name)
        try:
            with redirect_stdout(sys.stderr):
                train, space = source.load(file.parent)
        except InputError as error:
            raise InputError(
                f"{file.name}: {error}" if file.name not in str(error) else str(error)
            ) from None
        except (Exception, SystemExit) as error:
            raise InputError(f"{file} cannot be imported.\n{users_traceback(error)}") from None
        _check_callable(train)
        return cls(file.stem, space, source, files, files.fingerprints())

    @classmethod
    def from_function(cls, train: Train, space: Mapping[str, Gene]) -> "UserTraining":
        _check_callable(train)
        try:
            pickled = cloudpickle.dumps((train, space))
        except Exception as error:
            raise InputError(f"The training cannot be sent to a worker: {error}.") from None
        own = _definition(train)
        if not (place := _place_of(own)):
            text = repr(getattr(getattr(own, "__code__", None), "co_code", own.__name__))
            with suppress(OSError, TypeError):
                text = inspect.getsource(own)
            prints = {own.__name__: fingerprint(".py", text.encode())}
            return cls(own.__name__, space, Source(None, "", pickled), CodeFiles(), prints)
        files = CodeFiles.beside(*place)
        prints = files.fingerprints() | {"the function's name": own.__qualname__}
        return cls(Path(place[1]).stem, space, Source(*place, pickled), files, prints)


def checked_file(file: Path) -> Path:
    file = file.expanduser().absolute()
    if not file.is_file():
        raise InputError(f"{file}: no such file.")
    if file.suffix != ".py":
        raise InputError(f"{file} is not a Python file. Give one that defines `space` and `train`.")
    return file


def _check_callable(train: Any) -> None:
    try:
        inspect.signature(train).bind("job")
    except (TypeError, ValueError):
        raise InputError("`train` must be a function of one argument, the job.") from None


def _definition(train: Any) -> Any:
    while isinstance(train, partial):
        train = train.func
    return inspect.unwrap(train) if hasattr(train, "__name__") else type(train)


def _place_of(definition: Any) -> tuple[Path, str] | None:
    """The folder that its module is imported from, and its file there; unless it is installed."""
    module = inspect.getmodule(definition)
    file = Path(getattr(module, "__file__", None) or "").absolute()
    if not file.is_file() or file.is_relative_to(sysconfig.get_path("purelib")):
        return None
    packages = getattr(module, "__package__", None) or ""
    folder = file.parents[len(packages.split(".")) if packages else 0]
    return folder, file.relative_to(folder).as_posix()
