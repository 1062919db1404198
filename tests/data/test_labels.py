"""Labels need evidence, facts from several places combine, and every file is accounted for."""

import json
import re
import shlex
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.config import data_settings, parse_assignments
from landrace.data.files import files_below
from landrace.data.sources.detect import list_images
from landrace.util.errors import InputError
from tests.support.layouts import CLASSES, PHOTOS, by_number, listed, photos, table, write

LABELS = {n: label for n, label, _ in PHOTOS}
SPLITS = {n: split for n, _, split in PHOTOS}
FOLDERS, FLAT = photos("{label}/p{n}.jpg"), photos("images/p{n}.jpg")
NUMBERED = photos("{label}/{n}.jpg")
LABEL_TABLE = {"labels.csv": table("image,label", "p{n}.jpg,{label}")}


def each_split(name, header, row):
    return {name.format(split): table(header, row, split) for split in set(SPLITS.values())}


def task(n, *choices):
    results = [{"from_name": "state", "type": "choices", "value": {"choices": list(choices)}}]
    skipped = {"was_cancelled": True, "result": []}
    data = {"image": f"/data/upload/1/{n:08x}-p{n}.jpg"}
    return {"id": n, "data": data, "annotations": [{"result": results}, skipped]}


UNSPLIT = {
    "class folders": FOLDERS,
    "numbered files": NUMBERED,
    "table": FLAT | LABEL_TABLE,
    "predictions": FOLDERS | {"out.csv": table("path,label,confidence", "{label}/p{n}.jpg,rust,1")},
    "predictions and a table": FLAT
    | LABEL_TABLE
    | {"preds.csv": table("file,label", "p{n}.jpg,x")},
    "photographers": FOLDERS | {"metadata.csv": table("file,author", "p{n}.jpg,a{odd}")},
    "photographers in an old encoding": FOLDERS
    | {"credits.csv": table("file,author", "p{n}.jpg,é{odd}").encode("cp1252")},
    "a table that agrees in numbers": FOLDERS | {"l.csv": table("file,label", "p{n}.jpg,{code}")},
    "one species": FOLDERS | {"l.csv": table("file,species", "p{n}.jpg,bean")},
    "a few remarks": FOLDERS | {"flagged.csv": "file,category\np1.jpg,blurred\np2.jpg,dark"},
    "a crop for each class": FOLDERS | {"meta.csv": table("file,species", "p{n}.jpg,crop{code}")},
    "a map of photographers": FOLDERS
    | {"by.json": json.dumps({f"p{n}.jpg": f"a{n % 2}" for n in LABELS})},
    "a picture named like the table": FLAT | LABEL_TABLE | {"labels.png": ""},
    "a table for each class": FLAT
    | {
        f"{name}.csv": "file,label\n"
        + "".join(f"p{n}.jpg,{c}\n" for n, c in LABELS.items() if c == name)
        for name in CLASSES
    },
    "a row of sums": FLAT | {"t.csv": table("file,label,n", "p{n}.jpg,{label},1") + "Total,,30"},
    "other columns": FLAT
    | {"t.csv": table("file,label,condition,box", "p{n}.jpg,{label},c{odd},{leaf}")},
    "classes alike in names and sizes": {
        f"{c}/day{n % 2}/{n % 10}.tif": f"photo {n:02d}" for n, c in LABELS.items()
    },
    "row numbers": NUMBERED | {"stock.csv": table("id,category", "{n},kind{odd}")},
    "ids as the only labels": photos("{n}.jpg") | {"t.csv": table("id,label", "{n},{label}")},
    "date folders": photos("2024-05-0{n}/p{n}.jpg") | LABEL_TABLE,
    "images and masks": photos("{label}/images/{n}.jpg") | photos("{label}/masks/{n}.png"),
    "masks by name": FOLDERS | photos("{label}/p{n}_mask.png"),
    "a flat test folder": FOLDERS | {"test/a.jpg": "", "test/b.jpg": ""},
    "unlabelled": FOLDERS | {"Unlabeled/a.jpg": ""},
    "figures": photos("leaves/{label}/{n}.jpg") | {"docs/plot.png": ""},
    "raw files beside": FOLDERS | photos("{label}/p{n}.CR2"),
    "itself inside": FOLDERS | photos("again/{label}/p{n}.jpg"),
    "itself beside": photos("Leaves/{label}/{n}.jpg") | photos("leaves v1/{label}/{n}.jpg"),
    "numbers and names": FLAT | {"l.csv": table("file,label,species", "p{n}.jpg,{code},{label}")},
    "a JSON map": FLAT | {"labels.json": json.dumps({f"p{n}.jpg": c for n, c in LABELS.items()})},
    "Label Studio's JSON": FLAT | {"p.json": json.dumps([task(*pair) for pair in LABELS.items()])},
    "Label Studio's CSV": photos("my p{n}.jpg")
    | {
        "p.csv": table(
            "annotation_id,id,image,state", "{n},{n},/data/upload/2/0a1b2c3d-my_p{n}.jpg,{label}"
        )
    },
    "addresses": FLAT | {"t.csv": table("url,label", "https://a.test/p{n}.jpg?w=9,{label}")},
}
SPLIT = {
    "folders": photos("{split}/{label}/p{n}.jpg"),
    "prefixed folders": photos("seg_{split}/seg_{split}/{label}/p{n}.jpg"),
    "folders and one table": photos("{split}/p{n}.jpg") | LABEL_TABLE,
    "a table of splits": FOLDERS | {"parts.csv": table("file,usage", "p{n}.jpg,{split}")},
    "lists of paths": FOLDERS | each_split("meta/{}.txt", "", "{label}/p{n}"),
    "lists with labels": photos("a, b/p {n}.jpg")
    | {
        f"{split}_list.txt": "".join(f"a, b/p {n}.jpg {c}\n" for n, c, s in PHOTOS if s == split)
        for split in SPLITS.values()
    },
    "a JSON of splits": FOLDERS
    | {
        "s.json": json.dumps(
            {s: [f"p{n}.jpg" for n in SPLITS if SPLITS[n] == s] for s in SPLITS.values()}
        )
    },
    "a flat test folder with a table": photos("train/{label}/p{n}.jpg", "train")
    | photos("val/{label}/p{n}.jpg", "validation")
    | photos("test/p{n}.jpg", "test")
    | {"test.csv": table("image,label", "p{n}.jpg,{label}", "test")},
    "named tables": FLAT | each_split("bean_{}.csv", "file,label", "p{n}.jpg,{label}"),
    "Hugging Face": photos("{split}/{n}.jpg")
    | {
        f"{split}/metadata.jsonl": "\n".join(
            json.dumps({"file_name": f"{n}.jpg", "label": c}) for n, c, s in PHOTOS if s == split
        )
        for split in SPLITS.values()
    },
}


@pytest.mark.parametrize("name", [*UNSPLIT, *SPLIT])
def test_a_layout_gives_the_owners_labels_and_split_and_accounts_for_each_file(name, tmp_path):
    listing = listed(write(tmp_path, (UNSPLIT | SPLIT)[name]))
    assert by_number(listing, "label") == LABELS
    assert by_number(listing, "split") == (
        SPLITS if name in SPLIT else dict.fromkeys(LABELS, "train")
    )
    used = {entry.path for entry in listing.entries}
    assert used.isdisjoint(listing.left_alone) and not listing.unlabelled
    unexplained = set(files_below(tmp_path)) - used - listing.left_alone.keys()
    assert {Path(path).suffix for path in unexplained} <= {".csv", ".txt", ".json", ".jsonl"}
    counts = re.findall(r"Left alone: (\d+)", " ".join(listing.notes))
    assert sum(map(int, counts)) == len(listing.left_alone)


words = st.sampled_from("id image label class split group leaf day note 1 2 3 x rust train".split())
unrelated_tables = st.builds(
    lambda header, count, cells: "\n".join(
        ",".join(row) for row in [header, *([str(n), *cells] for n in range(count))]
    ).encode(),
    st.lists(words.filter(lambda word: word != "image"), min_size=3, max_size=3),
    st.integers(0, 40),
    st.lists(words, min_size=2, max_size=2),
)
unrelated_files = st.tuples(
    st.sampled_from(["", "rust/", "train/", "images/", "more/"]),
    st.sampled_from(["notes", "classes", "weather", "test", "data"]),
    st.sampled_from(".csv .tsv .xlsx .txt .json .jsonl .yaml .pdf .zip .parquet".split() + [""]),
    st.binary(max_size=200) | unrelated_tables,
)


@settings(max_examples=200)
@given(st.sampled_from([*UNSPLIT, *SPLIT]), unrelated_files)
def test_an_unrelated_file_changes_no_label_group_or_split(name, file):
    layout, path = (UNSPLIT | SPLIT)[name], "".join(file[:3])
    # Where bare ids are all that names the images, any table of ids is about them.
    if name == "ids as the only labels" or any(f.startswith(f"{path}/") for f in layout):
        return
    with tempfile.TemporaryDirectory() as folder:
        before = listed(write(Path(folder), layout))
        after = listed(write(Path(folder), {path: file[3]}))
    assert after.entries == before.entries and path in after.left_alone


def following(refusal, data):
    """Read again with the first setting that a refusal suggests."""
    words = shlex.split(str(refusal.value)[str(refusal.value).index("--set") :].split(" or --")[0])
    return list_images(str(data), data_settings(parse_assignments(words[1:2])).data)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            FOLDERS | {"l.csv": table("file,label", "p{n}.jpg,s{odd}")},
            "l.csv and the class folders",
        ),
        (FOLDERS | {"mended.csv": "file,label\np0.jpg,rust"}, "labels healthy/p0.jpg as rust"),
        (
            FLAT | LABEL_TABLE | {"old.csv": table("file,label", "p{n}.jpg,rust")},
            "different labels",
        ),
        (FLAT | {"t.csv": table("file,Leaf state", "p{n}.jpg,{label}")}, "If Leaf state is what"),
        (FLAT | {"t.csv": table("file,state,a,b", "p{n}.jpg,{label},1,1")}, "columns: state, a, b"),
        (FLAT | {"o.csv": table("path,label,confidence", "p{n}.jpg,{label},1")}, "predictions"),
        (photos("train/{label}.{n}.jpg"), "names start with healthy, rust, spot"),
        (photos("color/{label}/{n}.jpg") | photos("gray/{label}/{n}.png"), "renderings"),
    ],
)
def test_a_refusal_suggests_a_setting_that_settles_it(files, message, tmp_path):
    with pytest.raises(InputError, match=message) as refusal:
        listed(write(tmp_path, files))
    assert by_number(following(refusal, tmp_path), "label") == LABELS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (photos("train/images/{n}.jpg") | photos("train/labels/{n}.txt"), "object detection"),
        (FLAT | {"b.csv": table("file,xmin,class", "p{n}.jpg,3,{label}")}, "for detection"),
        (
            FLAT
            | {"c.json": '{"images": [{"file_name": "p1.jpg"}], "annotations": [{"bbox": 1}]}'},
            "for detection",
        ),
        (FLAT | {"labels.csv": ""}, "labels.csv has no rows"),
        (FLAT | {"t.csv": table("file,label", "p{n}.jpg,")}, "its column label is empty"),
        (FLAT | photos("masks/p{n}.png"), "with masks"),
        ({"t.csv": table("image_url,label", "https://a.test/{n}/m.jpg,{label}")}, "download"),
        (photos("day{n}/x{n}.jpg") | LABEL_TABLE, "no p0.jpg"),
        (FLAT | {"t.csv": table("", "p{n}.jpg,{label}")}, "no header row"),
        (FLAT | {"t.csv": table("file,label", "p{n}.jpg,é{odd}").encode("cp1252")}, "not UTF-8"),
        (photos("bean/{label}/{n}.jpg") | photos("pea/{label}/x{n}.jpg"), "or their subfolders"),
        (
            photos("north/p{n}.jpg")
            | {"south/a.jpg": "", "labels.csv": "file,label\np0.jpg,a\np1.jpg,b"},
            "labels.csv and the class folders disagree",
        ),
        (
            FLAT
            | {"train.csv": "file,a,b\np0.jpg,1,0\np1.jpg,0,1", "test.csv": "file,a,b\np2.jpg,1,1"},
            "test.csv, line 2: marked as both",
        ),
        (FOLDERS | photos("more/{label}/x{n}.jpg"), "more holds the class folders again"),
    ],
)
def test_a_refusal_names_the_cause(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        listed(write(tmp_path, files))


def test_the_folders_or_a_table_can_be_chosen(tmp_path):
    write(
        tmp_path,
        photos("bean/{label}/p{n}.jpg") | photos("pea/rust/q{n}.jpg"),
    )
    assert {e.label for e in listed(tmp_path, labels_from="subfolders").entries} == {*CLASSES}
    both = listed(tmp_path, labels_from="folders_and_subfolders")
    assert {entry.label for entry in both.entries} == {"pea/rust", *(f"bean/{c}" for c in CLASSES)}
    write(tmp_path, {"l.csv": table("file,label", "p{n}.jpg,s{odd}")})
    listing = listed(tmp_path, labels_from="l.csv")
    assert by_number(listing, "label") == {n: f"s{n % 2}" for n in LABELS}
    assert any("30 files that no row lists" in note for note in listing.notes)


def test_one_label_has_one_spelling_and_an_error_is_none(tmp_path):
    cells = ["1", "1.0", "1.00", "1.5", "#N/A", "NaN", "NA", '"[""a""]"', "a; 1"]
    rows = "".join(f"p{n}.jpg,{cell}\n" for n, cell in enumerate(cells))
    listing = listed(write(tmp_path, FLAT | {"t.csv": f"file,label\n{rows}"}))
    assert list(by_number(listing, "label").values()) == ["1", "1", "1", "1.5", "NA", "a", "a; 1"]
    assert len(listing.unlabelled) == 2 and "several in one: a; 1" in " ".join(listing.notes)


def test_a_table_finds_its_images_in_a_sister_folder_or_where_it_is_told(tmp_path):
    data = write(tmp_path, FLAT | {"labels/l.csv": LABEL_TABLE["labels.csv"]}) / "labels/l.csv"
    assert by_number(listed(data), "label") == LABELS
    (tmp_path / "images").rename(tmp_path / "leaves")
    with pytest.raises(InputError, match="image_folder"):
        listed(data)
    for folder in ("../leaves", str(tmp_path / "leaves")):
        assert by_number(listed(data, image_folder=folder), "label") == LABELS


def test_is_valid_sets_the_validation_images_apart(tmp_path):
    write(tmp_path, FLAT | {"t.csv": table("name,label,is_valid", "p{n}.jpg,{label},{odd}")})
    assert by_number(listed(tmp_path), "split") == {
        n: ["train", "validation"][n % 2] for n in LABELS
    }


def fold_tables():
    files = {"l/labels.csv": table("file,label,species", "p{n}.jpg,{code},{label}")}
    for fold in range(3):
        for split, tested in (("train", False), ("test", True)):
            rows = (f"p{n}.jpg,{n // 10}\n" for n in LABELS if (n % 3 == fold) == tested)
            files[f"l/{split}_subset{fold}.csv"] = "file,label\n" + "".join(rows)
    return FLAT | files


@pytest.mark.parametrize(
    "files",
    [
        fold_tables(),
        FLAT
        | {
            "train.csv": table("file,label,kfold", "p{n}.jpg,{label},{fold}"),
            "test.csv": "file\nx.jpg",
            "x.jpg": "",
        },
        {f"fold{n % 3}/{c}/{n}.jpg": f"photo {n}" for n, c in LABELS.items()},
        {
            f"fold_{fold}/{'test' if n % 3 == fold else 'train'}/{c}/{n}.jpg": f"photo {n}"
            for fold in range(3)
            for n, c in LABELS.items()
        },
    ],
)
def test_a_published_fold_can_be_chosen_and_is_never_passed_over_silently(files, tmp_path):
    listing = listed(write(tmp_path, files), fold=1)
    assert by_number(listing, "label") == LABELS and listing.folds == ["0", "1", "2"]
    assert by_number(listing, "split") == {n: "test" if n % 3 == 1 else "train" for n in LABELS}
    try:
        told = " ".join(listed(tmp_path).notes)
    except InputError as refusal:
        told = str(refusal)
    assert "--set fold=0" in told
    with pytest.raises(InputError, match="no fold 7"):
        listed(tmp_path, fold=7)


@pytest.mark.parametrize(("column", "chosen"), [("leaf", None), ("Leaf No.", None), ("pot", "pot")])
def test_a_table_gives_groups_to_class_folders(column, chosen, tmp_path):
    rows = (
        table(f"file,{column}", "p{n}.jpg,{leaf}")
        .replace(",0\r", ",-\r")
        .replace(",1\r", ",1.0\r", 1)
    )
    listing = listed(write(tmp_path, FOLDERS | {"groups.csv": rows}), group_column=chosen)
    assert by_number(listing, "label") == LABELS
    assert by_number(listing, "group_names") == {n: (f"group:{n // 2}",) * (n > 1) for n in LABELS}
    with pytest.raises(InputError, match="has no column bed"):
        listed(tmp_path, group_column="bed")


def test_absolute_paths_and_rows_of_absent_images_lose_no_group_or_split(tmp_path):
    absent = "".join(f"other{n}.jpg,{n}\n" for n in range(450))
    rows = table("", f"{tmp_path}/{{split}}/{{label}}/p{{n}}.jpg,{{leaf}}")
    write(tmp_path, SPLIT["folders"] | {"groups.csv": f"file,leaf\n{absent}{rows}"})
    assert by_number(listed(tmp_path), "group_names") == {n: (f"group:{n // 2}",) for n in LABELS}
    write(
        tmp_path,
        {
            "l.csv": table("file,label", f"{tmp_path}/{{split}}/{{label}}/p{{n}}.jpg,{{label}}"),
            "more/a.jpg": "",
        },
    )
    listing = listed(tmp_path / "l.csv")
    assert by_number(listing, "split") == SPLITS
    assert listing.left_alone.keys() == {"groups.csv", "more/a.jpg"}
