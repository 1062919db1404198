"""Which of a user's files travel, and what counts as a change."""

import io
import subprocess
import zipfile

import pytest

from landrace.usercode import files
from landrace.usercode.files import CodeFiles, fingerprint
from landrace.util.errors import InputError

CODE = {
    "mine.py": "import helpers",
    "helpers/__init__.py": "",
    "helpers/tokenizer.py": "max_tokens = 5",
    "config.yaml": "max_tokens: 5\npad_token: <pad>\nimage_key: pixels",
    "model_config.json": "{}",
}
WITHHELD = {
    "secrets.py": "KEY = 'x'",
    "wandb.yaml": "api_key: abc",
    "services.yaml": "openai_key: sk-0123456789abcdefghij",
    "db.toml": 'url = "postgres://me:hunter2@host/db"',
    "local_settings.py": "",
}
NO_CODE = {
    ".env": "A=1",
    ".aws/config.ini": "",
    "id_rsa": "",
    "kaggle.json": "{}",
    "data/train.csv": "1,2",
    "data/labels.yaml": "x" * 300_000,
    "env/pyvenv.cfg": "",
    "env/lib/module.py": "",
    "runs/one/journal/00000000.json": "{}",
    "runs/one/old.py": "",
    "models/one/genes.yaml": "lr: 1",
    ".gitignore": "local_settings.py",
}


def lay_out(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_code_travels_without_data_or_secrets(tmp_path):
    lay_out(tmp_path, CODE | WITHHELD | NO_CODE)
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    found = CodeFiles.beside(tmp_path, "mine.py")
    assert set(zipfile.ZipFile(io.BytesIO(found.archive())).namelist()) == set(CODE)
    assert set(found.withheld) == set(WITHHELD) and "secrets.py" in found.notes()[0]
    assert found.archive() == CodeFiles.beside(tmp_path, "mine.py").archive()


def test_a_folder_that_git_ignores_whole_still_travels(tmp_path):
    lay_out(tmp_path, {".gitignore": "scratch/", "scratch/mine.py": "", "scratch/net.py": ""})
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    assert set(CodeFiles.beside(tmp_path / "scratch", "mine.py").contents) == {"mine.py", "net.py"}


def test_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    lay_out(tmp_path, CODE)
    monkeypatch.setattr(files, "MAX_FILES", 3)
    with pytest.raises(InputError, match="past the limit of 3 files"):
        CodeFiles.beside(tmp_path, "mine.py")


def test_only_a_change_of_meaning_is_a_change():
    def of(text):
        return fingerprint("mine.py", text.encode())

    before = of("lr = 1\nlandrace.run_tuning(train, space, budget='1h')\n")
    assert of("\ufefflr=1  # why\r\n\r\nlandrace.run_tuning(train, space, budget='2h')") == before
    assert of("lr = 2\nlandrace.run_tuning(train, space, budget='1h')\n") != before
    assert of("lr = 1\nlandrace.run_tuning(other, space, budget='1h')\n") != before


def test_a_linked_package_travels_and_a_circular_link_is_passed_over(tmp_path):
    lay_out(tmp_path, {"own/mine.py": "", "common/net.py": ""})
    (tmp_path / "own/common").symlink_to("../common")
    (tmp_path / "own/up").symlink_to("..")
    assert set(CodeFiles.beside(tmp_path / "own", "mine.py").contents) == {
        "mine.py",
        "common/net.py",
    }
