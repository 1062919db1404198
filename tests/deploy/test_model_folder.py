"""A model folder is checked when it is read, and `evaluate` never scores what it trained on."""

import json
import os
import shutil
import stat
from random import Random

import pytest
import torch
from safetensors.torch import load_file, save_file

import landrace
from landrace.data.synthetic import CLASSES, draw_dataset, draw_leaf
from landrace.deploy import onnx
from tests.support.commands import cli, cli_json

RECIPE = """
network: {family: resnet, depths: [1, 1, 1, 1], width: 0.125}
pretrained: false
image_size: 32
epochs: 2
batch_size: 8
data: {group_pattern: '^(leaf\\d+)_'}
"""


def shoot(folder, shot, leaves=range(10)):
    """A picture of each leaf, too unlike its other pictures to be taken for a copy."""
    for kind, label in enumerate(CLASSES):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for leaf in leaves:
            name = f"leaf{kind}{leaf:02d}_{shot}.jpg"
            draw_leaf(label, Random(name), 48).save(folder / label / name)
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of 40 leaves with one shot each: 28 or more in training."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "recipe.yaml").write_text(RECIPE)
    data = shoot(folder / "photos", "first")
    cli("train", folder / "recipe.yaml", data, "--out", folder / "model")
    splits = cli_json("audit", data, "--set", "group_pattern=^(leaf\\d+)_")["images"]
    names = ("train", "validation", "test")
    return folder, {name: sum(image["split"] == name for image in splits) for name in names}


def test_a_trained_folder_holds_only_the_model(trained):
    folder = trained[0] / "model"
    assert sorted(os.listdir(folder)) == [
        *("README.md", "model.json", "model.onnx", "recipe.yaml", "seen.json"),
        "weights.safetensors",
    ]
    (answer,) = landrace.load_model(folder).predict(next(trained[0].glob("photos/*/*")))
    assert answer["familiar"] is None and "cannot tell" in (folder / "README.md").read_text()
    content = b"".join(path.read_bytes() for path in folder.iterdir())
    assert not any(text.encode() in content for text in ("leaf001", "_first", str(trained[0])))
    assert cli_json("status", folder) == cli_json("status", f"{folder}-run")


def test_a_colleague_can_read_every_file(searched, exported, tmp_path):
    (tmp_path / "file").touch()
    usual = stat.S_IMODE((tmp_path / "file").stat().st_mode) & 0o044
    paths = [*exported.iterdir(), *searched[0].glob("mlflow-artifacts/**/*")]
    assert sum(path.name == "weights.safetensors" for path in paths) == 3
    assert [path for path in paths if path.stat().st_mode & usual != usual] == []


def test_new_shots_of_training_leaves_are_left_out(trained, tmp_path):
    (folder, counts), model = trained, landrace.load_model(trained[0] / "model")
    both = shoot(shutil.copytree(folder / "photos", tmp_path / "both"), "second")
    found = cli_json("evaluate", folder / "model", both)
    assert found == json.loads(json.dumps(model.evaluate(both)))
    assert found["left_out"]["trained_on"] == 2 * counts["train"]
    assert found["validated_on"] == 2 * counts["validation"]

    alone = shoot(tmp_path / "alone", "second")
    assert model.evaluate(alone)["left_out"]["trained_on"] == counts["train"]
    assert "--new-groups" in cli("evaluate", folder / "model", alone).stdout
    assert model.evaluate(alone, new_groups=True)["images"] == 40


def test_data_without_the_recipes_pattern_is_scored_whole(trained, leaves):
    model = landrace.load_model(trained[0] / "model")
    assert model.evaluate(leaves)["images"] == 80
    with pytest.raises(landrace.InputError, match="matches no file name"):
        model.evaluate(leaves, group_pattern="^plot")


def test_former_validation_images_are_counted_in_a_test_split(trained, tmp_path):
    (folder, counts), data = trained, tmp_path / "data"
    shutil.copytree(folder / "photos", data / "test")
    shoot(data / "train", "first", range(10, 16))
    printed = cli("evaluate", folder / "model", data, "--split", "test").stdout
    assert f"Included: {counts['validation']} images of the validation split" in printed


def overwrite(path, content):
    with path.open("r+b") as file:
        file.seek(max(0, path.stat().st_size // 2 - len(content)))
        file.write(content)


DAMAGE = {
    "NaN weights": ("weights.safetensors", lambda path: overwrite(path, b"\xff" * 4096)),
    "zero weights": ("weights.safetensors", lambda path: overwrite(path, bytes(4096))),
    "torn info": ("model.json", lambda path: os.truncate(path, 99)),
    "binary info": ("model.json", lambda path: overwrite(path, b"\xff" * 9)),
    "hollow info": ("model.json", lambda path: path.write_text('{"format": 1}')),
    "no info": ("model.json", os.unlink),
    "torn seen": ("seen.json", lambda path: os.truncate(path, 99)),
    "hollow seen": ("seen.json", lambda path: path.write_text('{"train": [], "validation": []}')),
    "no seen": ("seen.json", os.unlink),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_and_exporting_again_mends_it(trained, tmp_path, kind):
    (name, damage), data = DAMAGE[kind], trained[0] / "photos"
    folder = shutil.copytree(trained[0] / "model", tmp_path / "model")
    before = landrace.load_model(folder).evaluate(data)
    damage(folder / name)
    with pytest.raises(landrace.InputError, match=name):
        landrace.load_model(folder).evaluate(data)
    assert ".bak" not in str(landrace.open_run(trained[0] / "model").export(folder)["notes"])
    assert landrace.load_model(folder).evaluate(data) == before


@pytest.mark.parametrize("value", [float("nan"), -1.0])
def test_no_answer_is_nan_even_without_checksums(trained, tmp_path, value):
    folder = shutil.copytree(trained[0] / "model", tmp_path / "model")
    info = json.loads((folder / "model.json").read_text()) | {"format": 1}
    del info["checksums"]
    (folder / "model.json").write_text(json.dumps(info))
    weights = load_file(folder / "weights.safetensors")
    weights["net.bn1.running_var"] = torch.full_like(weights["net.bn1.running_var"], value)
    save_file(weights, folder / "weights.safetensors")
    printed = cli("predict", folder, trained[0] / "photos", code=2)
    assert "damaged" in printed.stderr and not printed.stdout


def test_a_network_with_no_onnx_form_still_gets_a_folder(trained, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise AssertionError("no such operator")

    monkeypatch.setattr(onnx.torch.onnx, "export", refuse)
    info = landrace.open_run(trained[0] / "model").export(tmp_path, int8=True)
    assert "no ONNX form: no such operator" in info["notes"][-1] and not info["onnx"]
    assert "no ONNX form" in (tmp_path / "README.md").read_text()
    assert landrace.load_model(tmp_path).predict(trained[0] / "photos")[0]["label"]


def test_evaluate_does_not_follow_the_recipe_back_to_its_own_images(exported, leaves, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "model")
    with (folder / "recipe.yaml").open("a") as recipe:
        print("data:", json.dumps({"image_folder": str(leaves), "fold": 0}), file=recipe)
    draw_dataset(tmp_path / "new", per_class=2, side=64, seed=5)
    (tmp_path / "new/synthetic rust/a.xyz").touch()
    found = landrace.load_model(folder).evaluate(tmp_path / "new")
    assert found["images"] == 8 and "1 file of the type .xyz" in found["notes"][0]
    assert "1 file of other types" in cli("predict", folder, tmp_path / "new").stderr
