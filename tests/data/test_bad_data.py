"""Data that is ambiguous or damaged gets a message that names the cause."""

import io
import os
import shutil
import tarfile
import zipfile

import pytest

from landrace.data.loading import load_dataset
from landrace.data.sources.detect import list_images
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError
from tests.support.commands import ROOT


@pytest.fixture
def data(leaves, tmp_path):
    return shutil.copytree(leaves, tmp_path / "leaves")


def listed(data, table, **options):
    (data / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    return list_images(str(data / "t.csv"), DataOptions(**options))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,label,disease\nrust000.jpg,a,b", "label, disease. Choose with --set label_column="),
        ("file,crop,stage\nrust000.jpg,a,b", "crop, stage. Choose with --set label_column="),
        (
            "front,back,label\nrust000.jpg,rust001.jpg,a",
            "front, back. Choose with --set image_column=",
        ),
        (
            "file,label,leaf,field\nrust000.jpg,a,1,2",
            "leaf, field. Choose with --set group_column=",
        ),
        ("file,label,split\nrust000.jpg,a,holdout", "line 2: split is holdout"),
        ("file,rust,scab\nrust000.jpg,1,1", "line 2: marked as both rust and scab"),
        ("file,label\nrust000.jpg,Pepper, bell\nrust001.jpg,a", "line 2: its cells do not fit"),
        ('file,label\nrust000.jpg,"a\nrust001.jpg,b\nrust002.jpg,c', "quotation mark"),
        ("file,label\nrust000.jpg,Rust\nrust001.jpg,rust", "differ only in letter case"),
        ("rust000.jpg,a,1\nrust001.jpg,b,2", "no header row"),
        ("file,author\nrust000.jpg,a", "say so with --set label_column=author"),
        ("file,label\nnowhere.jpg,a", "no column names an image"),
        ("file,label\nrust000.jpg,é".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused(data, table, message):
    with pytest.raises(InputError, match=message):
        listed(data, table)


def test_a_setting_settles_an_ambiguous_table(data):
    listing = listed(data, "file,label,Disease\nrust000.jpg,a,b", label_column="disease")
    assert [(e.path, e.label) for e in listing.entries] == [("synthetic rust/rust000.jpg", "b")]


def test_a_missing_file_is_not_taken_for_its_namesake(data):
    rows = "".join(f"synthetic rust/rust00{n}.jpg,rust\n" for n in range(4))
    listing = listed(data, f"file,label\n{rows}synthetic blight/rust005.jpg,blight")
    assert listing.entries[-1].path == "synthetic blight/rust005.jpg"


def test_a_test_folder_without_labels_is_left_alone(data, tmp_path):
    root = tmp_path / "split"
    shutil.copytree(data, root / "train")
    shutil.copytree(data / "synthetic rust", root / "Test/images")
    dataset = load_dataset(str(root), DataOptions())
    (note,) = dataset.notes
    assert note.startswith("Left alone: 20 files in a test folder without labels")
    assert {
        s.entry.path.split("/")[0] for s in dataset.part("test") + dataset.part("validation")
    } == {"train"}


def test_a_few_unreadable_files_are_listed_and_many_stop_it(data):
    files = sorted((data / "synthetic rust").iterdir())
    files[0].write_bytes(b"")
    files[1].write_bytes(files[1].read_bytes()[:800])
    skipped = load_dataset(str(data), DataOptions()).skipped
    assert [reason.split()[0] for _, reason in skipped] == ["empty", "truncated"]
    for file in files[:5]:
        file.write_bytes(b"")
    with pytest.raises(InputError, match="5 of 80 images cannot be read, which is more than 5%"):
        load_dataset(str(data), DataOptions())


def test_losing_a_whole_class_stops_it(data):
    (data / "scab").mkdir()
    (data / "scab/a.jpg").touch()
    with pytest.raises(InputError, match="no image of scab can be read"):
        load_dataset(str(data), DataOptions())


@pytest.mark.parametrize(
    "name", ["../escaped.jpg", "/escaped.jpg", "a\\..\\..\\escaped.jpg", "C:/escaped.jpg"]
)
def test_an_archive_cannot_leave_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"x")
    with pytest.raises(InputError, match="leads outside the archive"):
        list_images(str(tmp_path / "a.zip"), DataOptions())


def test_a_link_cannot_leave_an_archive(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("rust/a.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "a.tar")
        archive.addfile(link)
    with pytest.raises(InputError, match="links outside the archive"):
        list_images(str(tmp_path / "a.tar"), DataOptions())


def test_an_archive_that_expands_too_far_or_is_cut_is_refused(tmp_path):
    huge = tarfile.TarInfo("rust/a.jpg")
    huge.size = 10**12
    (tmp_path / "a.tar").write_bytes(huge.tobuf())
    with pytest.raises(InputError, match="past the limit"):
        list_images(str(tmp_path / "a.tar"), DataOptions())
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w") as archive:
        archive.writestr("rust/a.jpg", b"x" * 100)
    (tmp_path / "a.zip").write_bytes(whole.getvalue()[:90])
    with pytest.raises(InputError, match="damaged, incomplete"):
        list_images(str(tmp_path / "a.zip"), DataOptions())


def test_a_description_names_a_class_that_is_not_there(data):
    (data.parent / "d.yaml").write_text("sources: [leaves]\ndrop: [synthetic rusty]")
    with pytest.raises(InputError, match="Did you mean synthetic rust?"):
        list_images(str(data.parent / "d.yaml"), DataOptions())


@pytest.mark.parametrize("name", ["plantvillage", "cassava", "ibean"])
def test_the_shipped_descriptions_say_where_to_get_the_images(name, tmp_path):
    with pytest.raises(InputError, match="does not exist.*https://"):
        list_images(shutil.copy(ROOT / f"data/{name}.yaml", tmp_path), DataOptions())


def test_a_table_in_an_archive_cannot_name_a_file_outside_it(leaves, tmp_path):
    private = leaves / "synthetic rust/rust001.jpg"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(private, "a.jpg")
        archive.writestr("t.csv", f"file,label\na.jpg,x\n{private},y")
    files = [entry.file for entry in list_images(str(tmp_path / "a.zip"), DataOptions()).entries]
    assert [os.path.exists(file) for file in files] == [True, False]
