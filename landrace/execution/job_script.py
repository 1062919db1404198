"""The shell script that carries a command to a cluster's head, with the small files it needs."""

import base64
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from landrace.usercode.files import CodeFiles
from landrace.usercode.source import checked_file
from landrace.util.errors import InputError, some
from landrace.util.guards import is_secret, service_variables, without_secrets
from landrace.util.store import is_remote

COMMANDS = ("search", "train", "compare", "tune")
JOBS_FOLDER = "landrace-jobs"


@dataclass
class JobScript:
    """It deletes itself, since Ray would show the variables to all if they were the job's own."""

    name: str
    words: list[str]
    with_secrets: bool = True
    files: dict[str, bytes] = field(default_factory=dict)
    folder: str = "."
    """The command's working folder, below that of the jobs."""
    notes: list[str] = field(default_factory=list)
    """What stays behind, in sentences."""

    @classmethod
    def of(cls, words: list[str], name: str, with_secrets: bool = True) -> "JobScript":
        words = [
            part for w in words for part in (w.split("=", 1) if re.match("--[a-z-]+=", w) else [w])
        ]
        script = cls(name, words, with_secrets)
        if words[:1] not in ([command] for command in COMMANDS) or not script.run:
            raise InputError(f"Give a {', '.join(COMMANDS)} command with --out after the cluster.")
        if not (is_remote(script.run) or script.run.startswith("/")):
            raise InputError(
                f"--out {script.run} must be on S3, or an absolute path that every node shares."
            )
        if words[0] == "tune":
            script._take_code()
        else:
            script._take_settings()
        return script

    @property
    def run(self) -> str:
        return self.words[self.words.index("--out") + 1] if "--out" in self.words[:-1] else ""

    def _take_settings(self) -> None:
        """Search files and recipes are small and on this machine, so they go along."""
        data = 2 if self.words[0] == "train" else 1
        for index, word in enumerate(self.words):
            if index != data and word.lower().endswith((".yaml", ".yml")) and os.path.isfile(word):
                own = Path(word).absolute()
                self.words[index] = f"{self.name}/{index}/{own.parent.name or 'root'}/{own.name}"
                self.files[self.words[index]] = own.read_bytes()

    def _take_code(self) -> None:
        for index, word in enumerate(self.words):
            # A file that is not here may be on the cluster.
            if word.endswith(".py") and (os.path.isfile(word) or not word.startswith(("/", "~"))):
                file = checked_file(Path(word))
                code = CodeFiles.beside(file.parent, file.name)
                self.files = {f"{self.name}/{name}": text for name, text in code.contents.items()}
                self.words[index], self.folder = f"./{file.name}", self.name
                self.notes += code.notes()

    def _variables(self) -> dict[str, str]:
        found = service_variables()
        secret = [
            n for n, value in found.items() if is_secret(n) or without_secrets(value) != value
        ]
        if secret and not self.with_secrets:
            self.notes.append(f"Not sent, since the address is not encrypted: {some(secret)}.")
            return {name: value for name, value in found.items() if name not in secret}
        return found

    def text(self) -> str:
        lines = [
            'rm -- "$0"',
            # Or the folder that brought this script would be sent on to every worker.
            "unset RAY_JOB_CONFIG_JSON_ENV_VAR",
            f'mkdir -p "$HOME/{JOBS_FOLDER}" && cd "$HOME/{JOBS_FOLDER}"',
            *(f"export {n}={shlex.quote(value)}" for n, value in sorted(self._variables().items())),
        ]
        for name, content in self.files.items():
            lines.append(f"mkdir -p {shlex.quote(str(PurePosixPath(name).parent))}")
            lines.append(
                f"echo {base64.b64encode(content).decode()} | base64 -d >{shlex.quote(name)}"
            )
        lines.append(f"cd {shlex.quote(self.folder)}")
        return "\n".join([*lines, f"exec {shlex.join(['landrace', *self.words])}", ""])

    def write(self, folder: str) -> None:
        path = Path(folder, f"{self.name}.sh")
        path.touch(0o600)
        path.write_text(self.text(), encoding="utf-8", newline="\n")
