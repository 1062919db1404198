"""Real runs on splits and folds that the data's owner has made."""

import json
import os
import shutil

import pytest

import landrace
from tests.support.commands import cli, cli_json
from tests.support.timed_leaves import in_bursts

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_shared_bursts_give_a_second_figure_and_a_wrong_label_is_pictured(leaves, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    for number, file in enumerate(sorted(in_bursts(leaves, tmp_path / "all", False).glob("*/*"))):
        split = ["train", "test", "train", "val"][number % 4]
        os.renames(file, data / split / file.parent.name / file.name)
    wrong = "train/synthetic healthy/wrong.png"
    (data / "train/synthetic blight/blight000.png").rename(data / wrong)
    settings = {"family": "backbone", "backbone": "mobilenetv3_large_100.ra_in1k", "workers": 1}
    searched = landrace.run_search(data, run, "8epochs", **settings)

    estimate, test = searched.status["new_occasion"], searched.state.winner.test
    drop = searched.state.best_probe.history[-1].burst_drop
    assert estimate["near_training"] == 1
    assert estimate["accuracy"] == pytest.approx(test.accuracy - max(drop, 0))
    searched.export(tmp_path / "model")
    sentence = f"On a new occasion the estimate is {estimate['accuracy']:.1%}"
    report = (run / "report.html").read_text()
    assert sentence in report and sentence in (tmp_path / "model/README.md").read_text()
    assert "unseen" not in report and wrong in report
    assert wrong not in (run / "report-without-photographs.html").read_text()
    doubts = cli_json("audit", data, "--run", run)["doubtful_labels"]
    assert wrong in [doubt["path"] for doubt in doubts[:3]]
    assert "other images" in cli("audit", leaves, "--run", run, code=2).stderr


@pytest.mark.long
def test_compare_uses_the_published_folds(leaves, tmp_path):
    data = shutil.copytree(leaves, tmp_path / "data")
    fold_of = {file.name: int(file.stem[-1]) % 2 for file in data.glob("*/*")}
    for fold in range(2):
        for split, tested in (("train", False), ("test", True)):
            names = [name for name, own in fold_of.items() if (own == fold) == tested]
            (data / f"{split}_fold{fold}.txt").write_text("\n".join(names))
    (tmp_path / "r.yaml").write_text(
        "network: {family: pddnet, convolutions: [1, 1, 1, 1, 1], width: 0.125, dense_layers: 1}\n"
        "pretrained: false\nimage_size: 32\nepochs: 1\n"
    )
    for _ in ("run", "resume"):
        cli(
            "compare",
            data,
            tmp_path / "r.yaml",
            "--out",
            tmp_path / "run",
            "--folds",
            2,
            "--workers",
            1,
        )
    stored = json.loads((tmp_path / "run/split.json").read_text())
    for fold, splits in enumerate(stored["folds"]):
        tested = [fold_of[os.path.basename(image["path"])] == fold for image in stored["images"]]
        assert [split == "test" for split in splits] == tested
    assert len(stored["folds"]) == 2
