"""A run resumes on its own settings and split, whatever a later release would choose."""

import pytest

from landrace.config import search_settings
from landrace.data.loading import load_dataset
from landrace.data.reading import read_dataset
from landrace.recipes.recipe import DataOptions
from landrace.runs.events import Created
from landrace.runs.records import DataSummary
from landrace.runs.state import RunState
from landrace.util.errors import InputError
from landrace.util.store import Store
from landrace.workflows import datasets, resume


def run_with(tmp_path, **changes):
    asked, state = search_settings(None, changes), RunState(Store(tmp_path))
    data = DataSummary("f", "p", 0, {}, 0)
    state.apply(Created("id", "search", data, asked.identity(), asked.given()))
    return state


def test_a_new_setting_or_a_changed_default_refuses_nothing(tmp_path):
    state = run_with(tmp_path, seed=3)
    del state.head.settings["precision"]
    state.head.settings["score"] = "accuracy"
    kept = resume.stored_settings(state, search_settings(None, {"seed": 3, "workers": 5}))
    assert (kept.score, kept.precision, kept.seed, kept.workers) == ("accuracy", "auto", 3, 5)


@pytest.mark.parametrize(
    ("now", "message"),
    [
        ({}, "seed was 3 and is now 0"),
        ({"seed": 3, "group_pattern": "^a"}, "data.group_pattern was None and is now"),
        ({"seed": 3, "block": "basic"}, "genes.block was not set"),
    ],
)
def test_a_setting_that_the_user_changed_is_refused(tmp_path, now, message):
    with pytest.raises(InputError, match=message):
        resume.stored_settings(run_with(tmp_path, seed=3), search_settings(None, now))


def test_the_split_survives_a_change_in_how_groups_are_found(leaves, tmp_path):
    first, later = (
        load_dataset(str(leaves), DataOptions()),
        read_dataset(str(leaves), DataOptions()),
    )
    for sample in later.samples:
        sample.group = sample.label
    datasets.restore_split(run_with(tmp_path), later, first.manifest())
    assert later.manifest() == first.manifest() and later.fingerprint == first.fingerprint


def test_a_change_in_the_users_own_groups_is_refused(leaves, tmp_path):
    first = load_dataset(str(leaves), DataOptions())
    later = read_dataset(str(leaves), DataOptions(group_pattern="^rust00"))
    with pytest.raises(InputError, match="10 regrouped"):
        datasets.restore_split(run_with(tmp_path), later, first.manifest())
