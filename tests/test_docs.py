"""The README and the manual stay true: their examples run, and their links lead somewhere."""

import re
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import edutensor as et

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("plugins/*/README.md")]


GUIDES = [*ROOT.glob("edutensor/course/*.md"), *ROOT.glob("edutensor/projects/*/*.md")]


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


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    """Each link and picture that stays in the project, as a file and an anchor."""
    parts = [part for token in tokens(page) for part in token.children or ()]
    targets = [part.attrGet("href") or part.attrGet("src") for part in parts]
    local = [target.partition("#") for target in targets if target and "://" not in target]
    return [(page.parent / file if file else page, anchor) for file, _, anchor in local]


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    titles = [b.content for a, b in pairwise(tokens(page)) if a.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_to_files_of_the_project(page):
    assert [file for file, _ in links(page) if not file.exists()] == []


def test_links_to_a_section_lead_to_a_heading():
    sections = [
        (name(page), file, anchor)
        for page in (*PAGES, *GUIDES, ROOT / "CHANGELOG.md")
        for file, anchor in links(page)
        if anchor
    ]
    assert sections
    assert [(page, anchor) for page, file, anchor in sections if anchor not in anchors(file)] == []


def test_the_pages_and_sections_that_the_source_names_exist():
    mentions = {
        mention
        for pattern in ("edutensor/**/*.py", "plugins/*/edutensor_*/*.py", "examples/**/*.py")
        for source in ROOT.glob(pattern)
        for mention in re.findall(r"(docs/[\w-]+\.md)(?:#([\w-]+))?", source.read_text("utf-8"))
    }
    assert mentions
    assert [
        (page, part) for page, part in mentions if part not in {"", *anchors(ROOT / page)}
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_page_installs_with_the_terminals_own_pip(page):
    assert re.findall(r"(?<!-m )(?<!%)\bpip3? install.*", page.read_text("utf-8")) == []
