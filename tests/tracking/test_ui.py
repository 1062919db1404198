"""The MLflow UI."""

import os
import shutil
import signal
import subprocess
import urllib.request

import psutil

from tests.support.commands import LANDRACE


def test_the_ui_serves_this_search_on_loopback(searched, tmp_path):
    run = shutil.copytree(searched[0], tmp_path / "run")
    (run / "mlflow.db").unlink()
    command = [*LANDRACE, "ui", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            link = server.stdout.readline().strip()
            assert link.startswith("http://127.0.0.1:")
            with urllib.request.urlopen(link) as page:
                assert b"MLflow" in page.read()
            assert not psutil.Process(server.pid).children()
            if chromium := shutil.which("chromium"):
                from playwright.sync_api import sync_playwright

                with sync_playwright() as playwright:
                    browser = playwright.chromium.launch(executable_path=chromium)
                    page = browser.new_page(viewport={"width": 2200, "height": 1400})
                    page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
                    page.goto(link)
                    page.get_by_text("c001 resnet").first.wait_for(timeout=90_000)
                    page.get_by_text("epochs_trained").first.wait_for()
                    page.get_by_text("Winner: c0").first.click()
                    page.get_by_text("Confusion matrix").first.wait_for()
        finally:
            os.kill(server.pid, signal.SIGKILL)
