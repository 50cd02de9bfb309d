"""`edutensor lab` edits a kernel's file as C."""

import os
import secrets
import subprocess
import sys
import time

import pytest

from tests.servers import is_listening

pytestmark = pytest.mark.slow
LINE = "out[i] = x[i];"


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_comment_key_comments_out_a_line_of_a_kernel(browser, expect, tmp_path):
    from tests.browser.lab import PATIENCE, _announced_url

    (tmp_path / "copy.cl").write_text(LINE)
    private = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]
    environment = os.environ | {name: str(tmp_path / f".{name}") for name in private}
    environment["JUPYTER_TOKEN"] = token = secrets.token_hex(16)
    (tmp_path / ".JUPYTER_CONFIG_DIR").mkdir()
    (tmp_path / ".JUPYTER_CONFIG_DIR/jupyter_lab_config.py").write_text(
        "c.ServerApp.ip, c.ServerApp.port = '127.0.0.1', 0\n"
        "c.LabApp.news_url, c.LabApp.extension_manager = None, 'readonly'\n"
        "c.LabApp.check_for_updates_class = 'jupyterlab.NeverCheckForUpdate'\n"
    )
    command = [sys.executable, "-m", "edutensor.cli", "lab", tmp_path, "--no-browser"]
    server = subprocess.Popen([*command, "--only", "1"], env=environment)
    try:
        deadline = time.monotonic() + PATIENCE
        while not ((url := _announced_url(tmp_path)) and is_listening(url)):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        page = browser.new_page()
        page.goto(f"{url}lab/tree/copy.cl?token={token}")
        line = page.locator(".jp-FileEditor .cm-line")
        line.locator("span").first.wait_for(timeout=1000 * PATIENCE)  # the language has loaded
        line.click()
        page.keyboard.press("Control+/")
        expect(line).to_have_text(f"// {LINE}")
    finally:
        server.kill()
        server.wait()
