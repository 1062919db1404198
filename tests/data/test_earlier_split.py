"""The split of a run that continues from an earlier model."""

import shutil
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.data.loading import MET_BEFORE, load_dataset
from landrace.recipes.recipe import DataOptions
from landrace.runs.seen import Seen
from landrace.util.errors import InputError


def load(data, seed=0, earlier=None, **options):
    return load_dataset(str(data), DataOptions(**options), seed, earlier=earlier)


def splits(dataset):
    return {sample.identity: sample.split for sample in dataset.samples}


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(0, 99), st.integers(2, 4))
def test_known_images_keep_their_split_and_new_ones_are_drawn(leaves, old_seed, seed, step):
    known = load(leaves, old_seed).manifest().images[::step]
    now = splits(load(leaves, seed, Seen.of("run", known)))
    assert all(now.pop(image.identity) == image.split for image in known)
    assert set(now.values()) == {"train", "validation", "test"}


def test_the_images_of_every_generation_stay_out_of_the_test_split(leaves):
    images = load(leaves).manifest().images
    first = Seen.of("first", (replace(image, split="train") for image in images[:30]))
    second = replace(Seen.of("second", images[20:50]), earlier=[first])
    now = splits(load(leaves, 5, second))
    assert {now[image.identity] for image in images[:30]} == {"train"}


def test_a_new_photograph_of_a_trained_group_is_not_tested(leaves):
    named = load(leaves, group_pattern=r"([a-z]+\d+)").manifest().images
    others = [replace(i, identity="other pixels", split="train") for i in named[:40]]
    now = splits(load(leaves, 0, Seen.of("run", others), group_pattern=r"([a-z]+\d+)"))
    assert {now[image.identity] for image in named[:40]} == {"train"}


def test_a_trained_image_in_the_owners_test_split_is_left_out(leaves, tmp_path):
    images = load(leaves).manifest().images
    for image in images:
        (tmp_path / image.split / image.path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(leaves / image.path, tmp_path / image.split / image.path)
    leaked = next(image for image in images if image.split == "test")
    dataset = load(tmp_path, earlier=Seen.of("run", [replace(leaked, split="train")]))
    assert dataset.summary().left_out == {MET_BEFORE: 1}
    assert splits(dataset) == {i.identity: i.split for i in images} | {leaked.identity: None}


def test_data_with_nothing_unseen_is_refused_with_the_cause(leaves):
    trained = (replace(image, split="train") for image in load(leaves).manifest().images)
    with pytest.raises(InputError, match="The earlier model has met"):
        load(leaves, earlier=Seen.of("run", trained))
