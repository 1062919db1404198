"""One dataset, written in every layout, gives the same images, labels and splits."""

import csv
import json
import shutil
import unicodedata
from hashlib import sha256
from pathlib import Path

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from landrace.data.sources.detect import list_images
from landrace.recipes.recipe import DataOptions


@pytest.fixture(scope="module", params=["synthetic", "beans"])
def images(request, leaves):
    """Rows of file, label and split."""
    if request.param == "beans":
        files = sorted((request.getfixturevalue("real_data") / "beans").glob("*/*/*"))
        return [(file, file.parent.name, file.parent.parent.name) for file in files]
    names = dict(
        zip(sorted(leaves.iterdir()), ["007", "NA", "Pepper, bell [é]", "rust"], strict=True)
    )
    splits = ["train", "train", "validation", "test"]
    return [(f, names[f.parent], splits[n % 4]) for n, f in enumerate(sorted(leaves.glob("*/*")))]


def place(images, root, where):
    for number, (file, label, split) in enumerate(images):
        target = root / where(f"{number:04d}.jpg", label, split)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
    return root


def write_table(path, rows, **options):
    with path.open("w", newline="", encoding=options.pop("encoding", "utf-8")) as file:
        csv.writer(file, **options).writerows(rows)
    return path


def rows_of(images, name="{:04d}.jpg"):
    return [[name.format(number), label, split] for number, (_, label, split) in enumerate(images)]


def split_folders(images, root):
    spelled = {"train": "Training", "validation": "VAL", "test": "testing"}

    def where(name, label, split):
        label = unicodedata.normalize("NFD", label) if split == "test" else label
        return f"download/Training Data/{spelled[split]}/{label}/day{name[3]}/{name}"

    place(images, root, where)
    for clutter in (
        ".DS_Store",
        "__MACOSX/a/._b.jpg",
        "download/Training Data/VAL/.ipynb_checkpoints/c.jpg",
    ):
        (root / clutter).parent.mkdir(parents=True, exist_ok=True)
        (root / clutter).write_text("clutter")
    return root


def splits_inside_classes(images, root):
    return place(images, root, lambda name, label, split: f"{label}/{split}/{name}")


def flat(images, root):
    return place(images, root, lambda name, label, split: f"photos/{name}")


def plain_csv(images, root):
    return write_table(
        flat(images, root) / "labels.csv", [["image", "label", "split"], *rows_of(images)]
    )


def spreadsheet_csv(images, root):
    rows = [
        [f" {cell} " for cell in row] for row in rows_of(images, r"C:\Users\lab\photos\{:04d}.JPG")
    ]
    top = [["Survey 2024", "", ""], [], [" File Name", "CLASS ", "Set"], ["", "", ""]]
    return write_table(
        flat(images, root) / "l.csv", top + rows + [[]], delimiter=";", encoding="utf-8-sig"
    )


def tsv_without_extensions(images, root):
    rows = [["id", "disease", "subset"], *rows_of(images, "{:04d}")]
    write_table(flat(images, root) / "l.tsv", rows, delimiter="\t", encoding="utf-16")
    return root


def workbook(images, root):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("labels")
    for row in [["Leaves"], [], ["path", "label", "split"], *rows_of(images)]:
        sheet.append(row)
    book.save(flat(images, root) / "l.xlsx")
    return root / "l.xlsx"


def one_hot(images, root):
    classes = sorted({label for _, label, _ in images})
    rows = [
        [name, split, *(int(label == c) for c in classes)]
        for name, label, split in rows_of(images, "{:04d}")
    ]
    return write_table(flat(images, root) / "l.csv", [["image_id", "split", *classes], *rows])


def kaggle(images, root):
    classes = sorted({label for _, label, _ in images})
    place(images, root, lambda name, label, split: f"{split}_images/{name}")
    for split in ("train", "validation", "test"):
        rows = [
            [name, classes.index(label)] for name, label, own in rows_of(images) if own == split
        ]
        write_table(root / f"{split}.csv", [["image_id", "label"], *rows])
    write_table(root / "sample_submission.csv", [["image_id", "label"], ["0003.jpg", 0]])
    (root / "label_num_to_disease_map.json").write_text(json.dumps(dict(enumerate(classes))))
    return root


def zipped_folders(images, root):
    return shutil.make_archive(root / "data", "zip", split_folders(images, root / "source"))


def tarred_table(images, root):
    return shutil.make_archive(root / "data", "tar", root, kaggle(images, root / "source").name)


def hugging_face(images, root):
    classes = sorted({label for _, label, _ in images})
    features = {"image": {"_type": "Image"}, "labels": {"names": classes, "_type": "ClassLabel"}}
    (root / "data").mkdir()
    for split in ("train", "validation", "test"):
        rows = [
            {
                "image": {"bytes": file.read_bytes(), "path": file.name},
                "labels": classes.index(label),
            }
            for file, label, own in images
            if own == split
        ]
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pyarrow.Table.from_pylist(rows, metadata=metadata)
        parquet.write_table(table, root / f"data/{split}-00000-of-00001.parquet")
    return root


def description(images, root):
    first, second = images[0][1], images[-1][1]
    plain_csv(images[: len(images) // 2], root / "a")
    renamed = [
        (file, f"old {label}" if label == second else label, split) for file, label, split in images
    ]
    split_folders([*renamed[len(images) // 2 :], (images[0][0], "weeds", "train")], root / "b")
    sources = [{"path": "a/labels.csv"}, {"path": "b", "drop": ["weeds"]}]
    content = {"sources": sources, "merge": {second: [f"old {second}"]}, "rename": {first: first}}
    (root / "d.yaml").write_text(json.dumps(content))
    return root / "d.yaml"


LAYOUTS = [
    *(split_folders, splits_inside_classes, plain_csv, spreadsheet_csv, tsv_without_extensions),
    *(workbook, one_hot, kaggle, zipped_folders, tarred_table, hugging_face, description),
]


def contents(rows):
    return sorted((sha256(Path(file).read_bytes()).digest(), *rest) for file, *rest in rows)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_every_layout_gives_the_same_images_and_labels(images, layout, tmp_path):
    data = layout(images, tmp_path)
    before = sorted(tmp_path.rglob("*"))
    listing = list_images(str(data), DataOptions())
    assert contents((e.file, e.label, e.split) for e in listing.entries) == contents(images)
    assert not listing.unlabelled and not any(entry.may_move_to for entry in listing.entries)
    assert sorted(tmp_path.rglob("*")) == before
    shutil.rmtree(tmp_path)
