"""Run one job of a user's own training on a worker."""

import errno
import io
import os
import shutil
import signal
import sys
import traceback
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from filelock import FileLock
from threadpoolctl import threadpool_limits

from landrace.runs.records import Failure, FailureKind
from landrace.runs.tuning import folder_name
from landrace.train.faults import DivergedError, is_hardware_fault, is_out_of_memory
from landrace.train.tasks import Heartbeat
from landrace.usercode.job import TuneJob
from landrace.usercode.source import Loaded, users_traceback
from landrace.usercode.space import own_values
from landrace.usercode.tasks import UserContext, UserResult, UserTask
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write
from landrace.util.guards import USERS_HOME, without_secrets
from landrace.util.seeds import digest
from landrace.util.store import Store

_KEPT_OUTPUT_BYTES, _KEPT_TRACEBACK = 100_000, 8000


def _link_the_rest(original: Path, copy: Path) -> None:
    """So that data beside the code is found, on a machine that has it."""
    for path in original.iterdir():
        own = copy / path.name
        if path.name != "__pycache__" and not os.path.lexists(own):
            own.symlink_to(path)
        elif path.name != "__pycache__" and path.is_dir() and not own.is_symlink():
            _link_the_rest(path, own)


@cache
def _code_folder(context: UserContext) -> Path:
    """Jobs run the run's own copy of the code, so that editing it meanwhile changes nothing."""
    original = context.source.folder
    folder = cache_folder("code") / digest(context.archive, original)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            content = io.BytesIO(Store(context.run).read(context.archive))
            with atomic_write(folder) as scratch, zipfile.ZipFile(content) as archive:
                scratch.mkdir()
                archive.extractall(scratch)
        if original:
            with suppress(OSError):
                _link_the_rest(original, folder)
    return folder


@cache
def _load(context: UserContext) -> Loaded:
    """In the home and the working folder that the user's own program would have."""
    folder = _code_folder(context)
    os.chdir(context.working_folder if context.shares_files else folder)
    os.environ.update(context.variables)
    if home := os.environ.get(USERS_HOME):
        os.environ["HOME"] = os.environ["USERPROFILE"] = home
    if sys.platform != "win32":
        # Processes that the training starts would inherit the block, and could not be ended.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(context.threads)
    loaded = context.source.load(folder)
    threadpool_limits(context.threads)
    return loaded


@contextmanager
def _printing_to(path: Path) -> Iterator[None]:
    """By descriptor, which catches libraries and child processes too."""
    before = os.dup(1), os.dup(2)
    with path.open("wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        for number, stream in enumerate((sys.stdout, sys.stderr)):
            stream.flush()
            os.dup2(before[number], number + 1)
            os.close(before[number])


def _keep_output(store: Store, task: UserTask, path: Path) -> None:
    if size := path.stat().st_size:
        with path.open("rb") as file:
            file.seek(max(0, size - _KEPT_OUTPUT_BYTES))
            text = without_secrets(file.read().decode(errors="replace"))
        store.write(f"logs/{task.candidate}/epoch-{task.stop_epoch}.txt", text.encode())


def _restore(store: Store, task: UserTask, folder: Path) -> int:
    """Returns the epochs that the folder stands for: none, if its file is lost or torn."""
    with suppress(FileNotFoundError, zipfile.BadZipFile):
        if task.start_epoch:
            name = folder_name(task.candidate, task.start_epoch)
            with store.local(name) as file, zipfile.ZipFile(file) as archive:
                archive.extractall(folder)
            return task.start_epoch
    shutil.rmtree(folder)
    folder.mkdir()
    return 0


def _pack(folder: Path, file: Path) -> None:
    """Uncompressed, since weights hardly shrink."""
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for parent, folders, names in os.walk(folder, followlinks=True):
            for path in filter(Path.exists, (Path(parent, name) for name in folders + names)):
                archive.write(path, path.relative_to(folder))


def _failure_of(error: BaseException, code: Path) -> Failure:
    """Here a missing file is the training's own fault, and fails only its candidate."""
    if isinstance(error, DivergedError):
        return Failure(FailureKind.DIVERGED, str(error))
    cause = f"{type(error).__name__}: {str(error)[:500]}"
    places = traceback.extract_tb(error.__traceback__)
    for place in [place for place in places if place.filename.startswith(str(code))][-1:]:
        cause += f" ({os.path.basename(place.filename)}, line {place.lineno})"
    if getattr(error, "errno", None) == errno.ENOSPC:
        return Failure(FailureKind.ENVIRONMENT, cause)
    if is_out_of_memory(error):
        return Failure(FailureKind.OUT_OF_MEMORY, cause)
    return Failure(
        FailureKind.HARDWARE if is_hardware_fault(error) else FailureKind.EXCEPTION, cause
    )


def _call(job: TuneJob, context: UserContext) -> UserResult:
    code, started = _code_folder(context), perf_counter()
    try:
        train, space = _load(context)
        started = perf_counter()
        train(job := replace(job, genes=own_values(space, job.genes)))
        if len(job.reports) < job.stop_epoch - job.start_epoch:
            failure = Failure(FailureKind.EXCEPTION, job.wrong_count(len(job.reports)))
            return UserResult(failure=failure)
    # `sys.exit` would otherwise end the worker's thread, and leave its job to hang.
    except BaseException as error:
        shown = "" if isinstance(error, DivergedError) else users_traceback(error)
        shown = shown.replace(str(code), str(context.source.folder or "."))[-_KEPT_TRACEBACK:]
        seconds = perf_counter() - started
        return UserResult(seconds=seconds, failure=_failure_of(error, code), traceback=shown)
    return UserResult(seconds=perf_counter() - started, reports=job.reports)


def perform(task: UserTask, context: UserContext, heartbeat: Heartbeat) -> UserResult:
    """It raises only when storage fails."""
    store = Store(context.run)
    with TemporaryDirectory(dir=cache_folder("scratch"), ignore_cleanup_errors=True) as scratch:
        folder, output, packed = (Path(scratch, name) for name in ("folder", "output", "packed"))
        folder.mkdir()
        with heartbeat.while_waiting():
            start = _restore(store, task, folder)
        job = TuneJob(
            task.candidate, task.genes, task.seed, start, task.stop_epoch, folder, heartbeat.beat
        )
        with _printing_to(output):
            result = _call(job, context)
        result.reports = result.reports[task.start_epoch - start :]
        with heartbeat.while_waiting():
            _keep_output(store, task, output)
            if not result.failure:
                _pack(folder, packed)
                store.upload(packed, folder_name(task.candidate, task.stop_epoch))
                result.folder_bytes = packed.stat().st_size
    return result
