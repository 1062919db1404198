import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landrace
from landrace.deploy import onnx
from landrace.reports.comparison import Comparison
from landrace.reports.html import Report
from landrace.runs.base_state import TimelinePoint
from landrace.runs.records import SplitCounts
from landrace.util.text import latex_text, to_csv
from tests.support.commands import cli, cli_json

AWKWARD = "=<img src=x onerror=alert(1)> $a_b$ & 100% \\input{x}"


def test_the_report_and_its_parts_keep_names_as_text(searched, tmp_path):
    run = shutil.copytree(searched[0], tmp_path / "run")
    first = run / "journal/00000000.json"
    first.write_text(first.read_text().replace('"synthetic rust"', json.dumps(AWKWARD)))
    cli("report", run, "--to", tmp_path / "r.html", "--parts", tmp_path / "parts")
    page = (tmp_path / "r.html").read_text()
    assert "<img src=x" not in page and "&lt;img src=x" in page
    assert not re.search(r"""(src|href)=["'](?!data:)|<script""", page)
    assert all(
        heading in page
        for heading in ("ancestry", "confident mistakes", "Data audit", "fingerprint")
    )
    assert len(list((tmp_path / "parts").glob("*.pdf"))) == 8
    with (tmp_path / "parts/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows if "rust" in row["path"]} == {f"'{AWKWARD}"}
    accuracy = np.mean([row["label"] == row["predicted"] for row in rows])
    assert accuracy == landrace.open_run(run).state.winner.test.accuracy


def enlarged(run, classes, candidates):
    """The report of a real run, with its classes and candidates multiplied."""
    from copy import copy

    from landrace.metrics.scores import full_metrics
    from landrace.runs.predictions import Predictions

    report, rng = Report(landrace.open_run(run).state), np.random.default_rng(0)
    state, originals = report.state, report.state.ranked()
    names = {f"Crop {n}___Some leaf disease": SplitCounts(13, 1, 1) for n in range(classes)}
    state.head.data = replace(state.head.data, classes=names)
    for number in range(candidates):
        made = copy(originals[number % len(originals)])
        made.id, made.parameters = f"x{number}", int(made.parameters * rng.uniform(0.5, 9))
        made.history = [
            replace(e, val_macro_f1=e.val_macro_f1 * rng.uniform(0.5, 1)) for e in made.history
        ]
        state.trainings[made.id] = made
        state.timeline.append(TimelinePoint(number, 60 + number, made.id, made.val_score))
    labels = np.arange(10 * classes) % classes
    odds = rng.dirichlet(np.ones(classes) / 50, len(labels)) + 0.6 * np.eye(classes)[
        labels
    ] * rng.random((len(labels), 1))
    report.predictions = Predictions(
        labels * 0, labels, labels, odds / odds.sum(1, keepdims=True), []
    )
    report.metrics = full_metrics(labels, odds, state.classes)
    return report.html()


def test_a_large_report_fits_a_phone_and_asks_for_nothing(searched, tmp_path):
    (tmp_path / "r.html").write_text(enlarged(searched[0], 103, 2000))
    assert (tmp_path / "r.html").stat().st_size < 2e6
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser, asked = playwright.chromium.launch(executable_path=chromium), []
        page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 8
    assert len(asked) == 1


@pytest.mark.long
def test_compare_sums_its_folds_and_names_a_searched_recipe(
    exported, leaves, tmp_path, monkeypatch
):
    words = [
        "compare",
        leaves,
        exported / "recipe.yaml",
        "test_resnet",
        "--out",
        tmp_path,
        "--folds",
        3,
    ]
    found = cli_json(
        *words, "--set", "pretrained=false", "--set", "epochs=2", "--set", "image_size=32"
    )
    assert {row["model"] for row in found["models"]} == {"winner", "test_resnet"}
    assert all(np.sum(row["confusion"], 1).tolist() == [20] * 4 for row in found["models"])
    assert found["models"][0]["p_value"] is None and 0 < found["models"][1]["p_value"] <= 1
    for name in ("comparison.md", "comparison.csv", "comparison.tex", "report.html"):
        assert "winner was chosen by a search on this same data" in (tmp_path / name).read_text()
    assert r"test\_resnet" in (tmp_path / "comparison.tex").read_text()
    assert all(c["mlflow_run_id"] for c in cli_json("status", tmp_path)["candidates"])

    (tmp_path / "comparison.json").unlink()
    monkeypatch.setattr("torch.onnx.export", None)
    # Other tests have timed the same network, and must not see it fail.
    monkeypatch.setattr(onnx, "_latency_of", onnx._latency_of.__wrapped__)
    table = Comparison(landrace.open_run(tmp_path).state).markdown()
    assert table.count("| no ONNX |") == 2


@given(st.text("=+-@\t ,\"'\na1\\{}$%&#_^~"))
def test_any_text_stays_text(text):
    ((cell, _),) = csv.reader(to_csv([[text, 1]]).splitlines(keepends=True))
    assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@"))
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]", "", latex_text(text))
    assert not set(bare) & set("\\{}$%&#_^~")
