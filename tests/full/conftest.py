import os
import shutil
import subprocess
import sys

import pytest
import reflectrec
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="session")
def folder(events, items, tmp_path_factory):
    """A model with both modes, hints and profiles."""
    folder = tmp_path_factory.mktemp("served") / "model"
    llm = "HuggingFaceTB/SmolLM2-135M-Instruct"
    reflectrec.train(events, items, llm=llm, encoder="none", max_llm_tokens=40_000, progress=False).save(
        folder
    )
    return folder


@pytest.fixture
def url(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "model")
    command = [
        sys.executable,
        "-m",
        "reflectrec",
        "serve",
        tmp_path / "model",
        "--listen",
        "127.0.0.1:0",
        "--deadline",
        "1m",
    ]
    environment = os.environ | {"REFLECTREC_API_KEY": "made-up"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        yield server.stderr.readline().split()[-1]
        server.terminate()
        assert "panicked" not in server.communicate()[1]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda it: it.url.startswith(("http://127.0.0.1", "file:")) or faults.append(it.url)
        )
        yield page
        assert not faults
