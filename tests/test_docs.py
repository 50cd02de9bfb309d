"""The README and the manual stay true: their examples run, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import edutensor as et

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("plugins/*/README.md")]


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_examples_of_a_page_run_from_top_to_bottom(page, tmp_path, request):
    program = "\n".join(examples(page))
    if "opencl" in program:
        request.getfixturevalue("opencl")
    if "webgpu" in program and "webgpu:0" not in map(str, et.devices()):
        pytest.skip("there is no WebGPU adapter")
    if re.search(r"^\s*(import|from) torch", program, re.M):
        pytest.importorskip("torch")
    (tmp_path / "page.py").write_text(program, "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_of_the_project(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
