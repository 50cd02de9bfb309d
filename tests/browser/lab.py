"""A real JupyterLab on 127.0.0.1 and a real browser, for tests, benchmarks and screenshots."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.servers import is_listening

ROOT = Path(__file__).parents[2]
PROJECTOR = {"width": 1280, "height": 720}
PATIENCE = 90
"""Seconds to wait for a server or a kernel, which start slowly on a busy machine."""


@contextmanager
def launch(name="chromium"):
    """The Chromium or the Firefox that is on the PATH."""
    with sync_playwright() as playwright:
        if name == "firefox":
            path = shutil.which("firefox-esr") or shutil.which("firefox")
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            path = shutil.which("chromium") or shutil.which("chromium-browser")
            browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def jupyter_lab(browser, folder, python=sys.executable):
    """Serve a folder, with settings of its own, and with nothing that would call the internet."""
    folder, token = Path(folder), secrets.token_hex(16)
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(folder / f".{name}") for name in private}
    environment["PYTHONPATH"] = str(ROOT)
    command = [
        *(python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        *("--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={token}"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    settings = folder / ".JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    log = folder / ".log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not ((url := _announced_url(folder)) and is_listening(url)):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Lab(browser, folder, url, token)
    finally:
        server.kill()  # A polite stop can hang. Kernels notice that their server is gone, and end.
        server.wait()


def _announced_url(folder):
    files = (folder / ".JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
    info = "".join(file.read_text() for file in files).strip()
    return json.loads(info)["url"] if info.endswith("}") else None  # else it is half written


class Lab:
    def __init__(self, browser, folder, url, token):
        self.browser, self.folder, self.url, self.token = browser, folder, url, token
        self.numbers = count()

    @contextmanager
    def notebook(self, *cells):
        """Open a new notebook of these cells at a projector's size. None of them has run yet."""
        name = f"notebook{next(self.numbers)}"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        content = nbformat.v4.new_notebook(
            cells=list(map(nbformat.v4.new_code_cell, cells)), metadata={"kernelspec": kernel}
        )
        nbformat.write(content, self.folder / f"{name}.ipynb")
        with self.open(name) as notebook:
            yield notebook

    @contextmanager
    def open(self, name):
        """Open a notebook that is in the folder, with a fresh kernel."""
        page = self.browser.new_page(viewport=PROJECTOR)
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(
            f"{self.url}lab/workspaces/w{next(self.numbers)}/tree/{name}.ipynb?token={self.token}"
        )
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            "?.connectionStatus === 'connected'"
        )
        expect(page.locator("#jupyterlab-splash")).to_have_count(0, timeout=1000 * PATIENCE)
        try:
            yield Notebook(page, name)
        finally:
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            page.close()


class Notebook:
    def __init__(self, page, name):
        self.page, self.name = page, name

    def command(self, name):
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)

    def output(self, index):
        self.page.evaluate(
            "async index => { await jupyterapp.shell.currentWidget.content.scrollToItem(index) }",
            index,
        )
        return self.page.locator(f'[data-windowed-list-index="{index}"] .jp-OutputArea')

    def run(self, index):
        """Run a cell to its end, and return its output area."""
        self.page.evaluate(
            "index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index
        )
        self.command("notebook:run-cell")
        return self.output(index)

    def player(self, index):
        """The page of the view that a cell shows, scrolled to the top of the window."""
        output = self.output(index)
        player = output.frame_locator("iframe")
        player.locator("#frame > *").wait_for()
        output.evaluate("output => output.scrollIntoView()")
        return player

    def show(self, index):
        self.run(index)
        return self.player(index)
