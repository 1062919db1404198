import pytest

from landrace.util.cache_folder import cache_folder, cache_in_use, clear_cache
from landrace.util.errors import InputError, LandraceError
from landrace.util.guards import without_secrets
from landrace.util.store import Store


def test_a_name_cannot_leave_its_run(tmp_path):
    with pytest.raises(InputError, match="outside"):
        Store(tmp_path / "run").delete("checkpoints/../../other")


def test_secrets_are_taken_out_of_text(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tok-12345")
    text = "https://me:p@ss@host/x?password=abc&b=1 refused tok-12345"
    assert without_secrets(text) == "https://host/x?password=***&b=1 refused ***"


def test_the_cache_is_cleared_only_when_idle(tmp_path, monkeypatch):
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))
    (cache_folder("images") / "a.npy").write_bytes(b"1234")
    (tmp_path / "mine.txt").write_text("not landrace's")
    with cache_in_use(), pytest.raises(LandraceError, match="running landrace"):
        clear_cache()
    assert clear_cache() == 4
    assert (tmp_path / "mine.txt").exists() and not list(tmp_path.rglob("*.npy"))
