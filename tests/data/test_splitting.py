import csv
import os
import shutil
from collections import Counter, defaultdict
from dataclasses import asdict
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from landrace.data.loading import TWIN_OF, fold_datasets, load_dataset
from landrace.data.reading import read_dataset
from landrace.data.sample import CONFLICT
from landrace.data.split import deal_folds, groups_per_class, hold_out
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError
from tests.support.commands import cli, cli_json
from tests.support.planted_copies import cropped_copy, link_quality, planted_recall, whole_copy

groups = st.lists(
    st.dictionaries(st.sampled_from("abc"), st.integers(1, 9), min_size=1, max_size=1), max_size=40
)


@pytest.fixture
def data(leaves, tmp_path):
    return shutil.copytree(leaves, tmp_path / "leaves")


def load(data, seed=0, **options):
    return load_dataset(str(data), DataOptions(**options), seed)


def splits_by(key, images):
    found = defaultdict(set)
    for image in images:
        found[key(image)].add(image["split"])
    return found


@given(groups, st.integers(0, 9))
def test_a_class_is_in_all_three_splits_or_only_in_training(counts, seed):
    pool = {f"g{n}": Counter(labels) for n, labels in enumerate(counts)}
    fractions, movable = (
        {"test": 0.15, "validation": 0.15},
        dict.fromkeys(pool, ["test", "validation"]),
    )
    moved = hold_out(pool, movable, fractions, seed)
    assert moved == hold_out(dict(reversed(pool.items())), movable, fractions, seed)
    for label, count in groups_per_class(pool.values()).items():
        splits = {moved.get(name, "train") for name in pool if label in pool[name]}
        assert splits == ({"train", "validation", "test"} if count >= 3 else {"train"})


@given(st.integers(5, 60), st.integers(2, 5))
def test_folds_are_even(images, folds):
    pool = {f"{label}{n}": Counter(label) for label in "ab" for n in range(images)}
    sizes = Counter((name[0], fold) for name, fold in deal_folds(pool, folds, 0).items())
    assert len(sizes) == 2 * folds and max(sizes.values()) - min(sizes.values()) <= 1


@given(
    st.integers(20, 60), st.lists(st.integers(100, 900), min_size=1, max_size=4), st.integers(0, 9)
)
def test_large_groups_leave_most_single_images_to_train_on(singles, large, seed):
    pool = {f"g{n}": Counter(a=size) for n, size in enumerate([1] * singles + large)}
    fractions = {"test": 0.15, "validation": 0.15}
    moved = hold_out(pool, dict.fromkeys(pool, list(fractions)), fractions, seed)
    assert set(moved.values()) == set(fractions) and len(moved) <= 0.6 * len(pool) + 2


def test_one_large_group_stays_in_training_and_changes_no_share():
    pool = {f"g{n}": Counter(a=1) for n in range(30)}
    fractions, more = {"test": 0.15, "validation": 0.15}, pool | {"copies": Counter(a=300)}
    plain, beside = (
        hold_out(p, dict.fromkeys(p, list(fractions)), fractions, 0) for p in (pool, more)
    )
    assert beside == plain and len(plain) == 8
    assert sorted(Counter(deal_folds(more, 5, 0).values()).values()) == [6, 6, 6, 6, 7]


def test_the_split_follows_the_seed_and_not_the_files_names_or_place(data, leaves):
    for number, file in enumerate(sorted(data.glob("*/*"), reverse=True)):
        file.rename(file.with_name(f"{number}.jpg"))
    assert load(data).fingerprint == load(leaves).fingerprint != load(leaves, seed=1).fingerprint
    assert set(map(tuple, load(data).summary().classes.values())) == {(14, 3, 3)}


def test_named_groups_stay_whole_in_splits_and_folds(data):
    options = DataOptions(group_pattern=r"([a-z]+\d\d)\d|([a-z]+)")
    for file in data.glob("*/*"):
        file.rename(
            file.with_name(f"{file.stem[:-3]}{int(file.stem[-3:]) // 2:02d}{file.stem[-1]}.jpg")
        )
    dataset = load_dataset(str(data), options)
    assert dataset.summary().groups == 40
    folds = fold_datasets(dataset, 5, options, 0)
    for made in (dataset, *folds):
        found = splits_by(lambda image: image["path"][:-5], map(asdict, made.manifest().images))
        assert all(len(splits) == 1 for splits in found.values())
    assert sorted(s.identity for fold in folds for s in fold.part("test")) == [
        s.identity for s in dataset.samples
    ]


def test_subfolders_can_be_groups(data):
    for number, file in enumerate(sorted(data.glob("*/*"))):
        os.renames(file, file.parent / f"plant{number % 4}" / file.name)
    assert load(data).summary().groups == 80
    assert load(data, group_by_subfolder=True).summary().groups == 16


def test_twins_across_a_given_split_leave_the_earlier_split(data, tmp_path):
    root = tmp_path / "given"
    for number, file in enumerate(sorted(data.glob("*/*"))):
        os.renames(
            file,
            root / ["train", "train", "val", "test"][number % 4] / file.parent.name / file.name,
        )
    for split in ("test", "val"):
        original = next((root / split / "synthetic rust").iterdir())
        twin = Image.open(original).transpose(Image.Transpose.ROTATE_90)
        twin.save(root / f"train/synthetic rust/{split}-twin.png")
    dataset = load(root)
    assert [len(dataset.part(split)) for split in ("train", "validation", "test")] == [40, 20, 20]
    assert dataset.summary().left_out == {TWIN_OF["test"]: 1, TWIN_OF["validation"]: 1}


def test_copies_with_conflicting_labels_are_left_out_and_listed(data):
    shutil.copy(data / "synthetic rust/rust000.jpg", data / "synthetic blight/wrong.jpg")
    printed = cli("audit", data).stdout
    assert f"synthetic blight/wrong.jpg: {CONFLICT}" in printed
    assert f"synthetic rust/rust000.jpg: {CONFLICT}" in printed
    assert Image.open(printed.split("copies: ")[-1].strip()).width > 256


def test_a_small_class_is_unscored_and_one_scorable_class_is_refused(data):
    for name in ("rust", "blight", "mildew"):
        for file in sorted((data / f"synthetic {name}").iterdir())[2:]:
            file.unlink()
        if name == "rust":
            assert load(data).unscored == ["synthetic rust"]
            assert load(data).summary().classes["synthetic rust"] == (2, 0, 0)
    with pytest.raises(InputError, match="three groups of images, and synthetic blight has 2"):
        load(data)


def test_a_stale_or_half_written_cache_is_never_used(data):
    path = load(data).cache([Shape(32, 32)])[Shape(32, 32)]
    whole = path.read_bytes()
    path.write_bytes(whole[:1000])
    assert load(data).cache([Shape(32, 32)])[Shape(32, 32)].read_bytes() == whole
    file = data / "synthetic rust/rust000.jpg"
    before = file.stat()
    Image.new("RGB", (64, 64), "white").save(file)
    os.truncate(file, before.st_size)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (
        np.load(load(data).cache([Shape(32, 32)])[Shape(32, 32)]).min(axis=(1, 2, 3)).max() == 255
    )


def test_plantvillage_is_read_as_it_is(real_data):
    audit = cli_json("audit", real_data / "plantvillage")
    assert (len(audit["images"]), len(audit["classes"])) == (963, 12)
    assert [file["reason"] for file in audit["skipped"]] == ["empty file"]
    by_content = defaultdict(list)
    for image in audit["images"]:
        by_content[(real_data / "plantvillage" / image["path"]).read_bytes()].append(image["group"])
    pairs = [found for found in by_content.values() if len(found) > 1]
    assert len(pairs) == 7 and all(first == second for first, second in pairs)
    links, right, largest = link_quality(real_data)
    assert links > 7 and right >= 0.98 and largest < 0.2


def test_no_leaf_is_in_two_splits(real_data):
    with (real_data / "plantvillage-leaves.csv").open() as table:
        leaf = {f"plantvillage/{row['path']}": row["leaf"] for row in csv.DictReader(table)}
    audit = cli_json("audit", real_data / "plantvillage-leaves.csv")
    found = splits_by(lambda image: leaf[image["path"]], audit["images"])
    assert len(found.pop("")) == 3
    assert len(found) == 88 and all(len(splits) == 1 for splits in found.values())


@pytest.mark.parametrize(("change", "least"), [(whole_copy, 0.99), (cropped_copy, 0.9)])
def test_planted_copies_join_their_originals(real_data, change, least):
    assert planted_recall(real_data / "plantvillage", change, seed=1) >= least


@pytest.mark.parametrize("leaf_side", [70, 110, 192])
def test_a_shared_backdrop_ruler_and_watermark_are_no_match(real_data, tmp_path, leaf_side):
    backdrop, *photos = sorted((real_data / "beans/train/healthy").iterdir())[:41]
    (tmp_path / "a").mkdir()
    for photo in photos:
        image, corner = Image.open(backdrop), (192 - leaf_side) // 2
        offset = Random(photo.name).randint(-corner // 3, corner // 3)
        image.paste(Image.open(photo).resize((leaf_side, leaf_side)), (corner + offset, corner))
        pen = ImageDraw.Draw(image)
        pen.rectangle((0, 166, 192, 192), "white")
        pen.text((2, 168), "0 1 2 3 4 5 6 7 8 9 cm", "black", font_size=18)
        pen.text((4, 2), "FIELD LAB 2024", "white", font_size=22)
        image.save(tmp_path / "a" / photo.name)
    assert read_dataset(str(tmp_path), DataOptions()).copies() == []
