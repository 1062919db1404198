"""Bursts and repeat shots stay in one split, and other data's split is left alone."""

import csv
import os
import shutil
from collections import defaultdict
from datetime import timedelta
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from landrace.data.loading import fold_datasets, load_dataset
from landrace.data.neighbours.bursts import find_bursts
from landrace.data.neighbours.times import capture_time
from landrace.data.sample import Sample
from landrace.data.sources.listing import Entry
from landrace.recipes.recipe import DataOptions
from tests.support.commands import cli_json
from tests.support.layouts import write
from tests.support.timed_leaves import START, in_bursts


def load(data, seed=0, **options):
    return load_dataset(str(data), DataOptions(**options), seed)


def splits_by(dataset, key):
    found = defaultdict(set)
    for sample in dataset.samples:
        found[key(sample)].add(sample.split)
    return found


def occasion(sample):
    return sample.label, sample.taken // 1800


@pytest.mark.parametrize(
    "name",
    [
        "20240501-090000-3.jpg",
        "IMG_20240501_090000.jpg",
        "PXL_20240501_090000123.jpg",
        "plot 2 2024-05-01 09.00.00.png",
        "1714554000000.jpg",
    ],
)
def test_a_name_gives_the_time(name):
    assert capture_time("", f"rust/{name}") == capture_time("2024:05:01 09:00:00", "a.jpg") != None  # noqa: E711


@pytest.mark.parametrize(
    "name", ["WhatsApp Image 2024-05-01 at 09.00.00.jpeg", "20241301-090000.jpg", "IMG_2024.jpg"]
)
def test_other_names_and_an_unset_clock_give_none(name):
    assert capture_time("0000:00:00 00:00:00", name) is None


@pytest.mark.parametrize("in_name", [True, False])
def test_bursts_stay_whole_at_the_longest_gap_that_leaves_enough(leaves, tmp_path, in_name):
    dataset = load(in_bursts(leaves, tmp_path, in_name))
    assert "a gap of more than an hour" in dataset.notes[0] and not dataset.unscored
    for made in (dataset, *fold_datasets(dataset, 3, dataset.options, 0)):
        assert {len(splits) for splits in splits_by(made, occasion).values()} == {1}
    assert max(map(len, splits_by(load(tmp_path, group_by_time=False), occasion).values())) > 1


@pytest.mark.parametrize(
    ("tag", "step"),
    [
        (ExifTags.Base.DateTime, 20),
        (ExifTags.Base.DateTimeOriginal, 0),
        (ExifTags.Base.DateTimeOriginal, 1),
    ],
)
def test_times_of_copying_and_times_all_alike_are_no_evidence(leaves, tmp_path, tag, step):
    for number, file in enumerate(sorted(leaves.glob("*/*"))):
        exif, pause = Image.Exif(), timedelta(hours=number // 4) * (step > 1)
        tags = {tag: f"{START + timedelta(seconds=number * step) + pause:%Y:%m:%d %H:%M:%S}"}
        exif.update(tags if tag == ExifTags.Base.DateTime else {ExifTags.IFD.Exif: tags})
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        Image.open(file).save(tmp_path / file.parent.name / f"{number}.png", exif=exif)
    dataset = load(tmp_path)
    assert bool(dataset.samples[0].taken) == (tag == ExifTags.Base.DateTimeOriginal)
    assert dataset.fingerprint == load(leaves).fingerprint and not dataset.notes


@given(st.lists(st.sampled_from([0, 2, 20, 100, 2000, 100_000]), min_size=3, max_size=60))
def test_bursts_leave_a_class_three_groups_and_follow_the_stated_gap(pauses):
    samples = timed(pauses)
    times = [sample.taken for sample in samples]
    found = find_bursts(samples)
    assert len(samples) - len(found.links) >= 3
    assert all(times[int(b)] - times[int(a)] <= found.gaps["a"] for a, b in found.links)


def test_the_users_split_is_kept_and_its_shared_bursts_are_counted(leaves, tmp_path):
    files = sorted(in_bursts(leaves, tmp_path / "all", in_name=True).glob("*/*"))
    for number, file in enumerate(files):
        split = ["train", "test", "train", "val"][number % 4]
        os.renames(file, tmp_path / split / file.parent.name / file.name)
    dataset = load(tmp_path)
    assert all(sample.split == sample.entry.split for sample in dataset.samples)
    assert dataset.summary().near_training == 20 and "100% of its test images" in dataset.notes[-1]
    assert dataset.rows("train", dataset.classes).bursts is not None
    assert load(tmp_path, group_by_time=False).summary().near_training == 0


@pytest.mark.parametrize("named", ["column", "pattern"])
def test_a_named_group_holds_across_sources(leaves, tmp_path, named):
    for number, file in enumerate(sorted(leaves.glob("*/*"))):
        name = f"{file.parent.name}/leaf{number // 2}_{number}.jpg"
        write(tmp_path / "ab"[number % 2], {name: file.read_bytes()})
    for source in (tmp_path / "a", tmp_path / "b") if named == "column" else ():
        rows = (f"{file.name},{file.name.split('_')[0]}\n" for file in source.glob("*/*"))
        (source / "groups.csv").write_text("file,leaf\n" + "".join(rows))
    options = {"group_pattern": r"leaf\d+"} if named == "pattern" else {}
    write(
        tmp_path,
        {"d.yaml": "sources: [a, b]", "own.yaml": "sources: [a, {path: b, own_groups: true}]"},
    )
    assert load(tmp_path / "d.yaml", **options).summary().groups == 40
    assert load(tmp_path / "own.yaml", **options).summary().groups == 80


@pytest.mark.parametrize(("numbered", "most"), [(True, 0.25), (False, 0.5)])
def test_hidden_leaf_ids_are_mostly_found_again(real_data, tmp_path, numbered, most):
    with (real_data / "plantvillage-leaves.csv").open() as table:
        rows = list(csv.DictReader(table))
    leaf = {}
    for row in rows:
        path = (
            row["path"]
            if numbered
            else f"{row['label']}/{Random(row['path']).randbytes(6).hex()}x.jpg"
        )
        write(tmp_path, {path: (real_data / "plantvillage" / row["path"]).read_bytes()})
        leaf[path] = row["leaf"]
    dataset = load(tmp_path)
    trained = {leaf[sample.entry.path] for sample in dataset.part("train")}
    tested = [leaf[s.entry.path] for s in dataset.part("test") if leaf[s.entry.path]]
    assert sum(own in trained for own in tested) < most * len(tested) and not dataset.unscored


def test_photographs_without_repeats_keep_their_split(real_data):
    beans = real_data / "beans/train"
    assert load(beans).fingerprint == load(beans, group_repeats=False).fingerprint


def test_the_audit_pictures_a_label_that_is_wrong(tmp_path):
    rng = Random(0)
    for label, colour in (("green", (40, 160, 40)), ("brown", (140, 90, 30))):
        (tmp_path / label).mkdir()
        for number in range(30):
            noise = Image.frombytes("RGB", (32, 32), rng.randbytes(3072))
            Image.blend(Image.new("RGB", (32, 32), colour), noise, 0.3).save(
                tmp_path / f"{label}/{label}{number}.png"
            )
    wrong = next(s.entry.path for s in load(tmp_path).part("train") if s.label == "green")
    shutil.move(tmp_path / wrong, tmp_path / "brown/wrong.png")
    audit = cli_json("audit", tmp_path)
    assert audit["doubtful_labels"] == [
        {"path": "brown/wrong.png", "label": "brown", "predicted": "green"}
    ]
    assert audit["classes"] == {"brown": 31, "green": 29} and Image.open(audit["labels_sheet"])


def timed(pauses):
    times = [1.7e9 + sum(pauses[:n]) for n in range(len(pauses))]
    names = [f"{n:03d}" for n in range(len(pauses))]
    return [
        Sample(Entry("", "", "a"), n, (1, 1), n, n, taken=t)
        for n, t in zip(names, times, strict=True)
    ]


def test_one_long_occasion_is_cut_at_its_longest_pauses_and_named():
    rng = Random(0)
    found = find_bursts(timed([rng.randint(10, 50) for _ in range(100)]))
    assert found.undivided == ["a"] and len(found.links) >= 80
    steady = find_bursts(timed([20] * 100))
    assert steady.undivided == ["a"] and not steady.gaps


def test_a_cameras_burst_mode_is_not_taken_for_copying():
    assert len(find_bursts(timed(([0.2] * 39 + [7200]) * 8)).links) == 8 * 39
