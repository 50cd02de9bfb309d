"""The static site in Chromium: lessons run in the tab and on a phone, and work is never lost.

Python takes ten seconds to start, so few tests start it, and the lessons share one.
"""

import json
import os
from pathlib import Path

import pytest

from edutensor.cli import main
from edutensor.course.sources import Lesson, lessons
from tests.course.cells import each_lesson
from tests.course.own import SOLUTION, write_own_folder

pytestmark = pytest.mark.slow
FIRST = lessons()[0].filename
WHAT_IF = """import edutensor as et
et.viz.what_if(lambda step: et.viz.strides(et.arange(14)[::step]), step=[2, 7])"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The course and then an instructor's own lesson. The files are old, so browsers cache them."""
    folder = tmp_path_factory.mktemp("host")
    chosen = ["--from", str(write_own_folder(folder)), "--only", *(x.name for x in lessons())]
    assert main(["site", str(folder / "course"), *chosen, "softplus"]) == 0
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return folder / "course"


@pytest.fixture(scope="module")
def chromium():
    from tests.browser.lab import launch

    with launch() as browser:
        yield browser


@pytest.fixture
def writer(chromium, site):
    """A new student in lesson 1, whose host cannot start Python."""
    from tests.browser.site import visit

    with visit(chromium, site) as student:
        student.faults[".mjs"] = "text/plain"
        student.open_lesson(1)
        yield student


@pytest.fixture(scope="module")
def runner(chromium, site):
    """A student on a phone, in the instructor's own lesson, with Python running."""
    from tests.browser.site import PHONE, visit

    with visit(chromium, site, **PHONE) as student:
        student.open_lesson(len(lessons()) + 1)
        student.wait_for_the_kernel()
        yield student


def test_the_front_page_says_where_to_start_and_shows_a_finished_picture(chromium, site, expect):
    from tests.browser.site import PHONE, visit

    with visit(chromium, site, **PHONE) as student:
        page = student.page
        page.goto(student.url)
        expect(page.get_by_text("a course of 14 lessons, for students who")).to_be_in_viewport()
        expect(page.get_by_text(f"Start here: {lessons()[0].title}")).to_be_in_viewport()
        player = page.frame_locator("iframe")
        expect(player.locator("#frame").get_by_text(".grad 39")).to_be_visible()
        player.get_by_role("button", name="First").click()
        expect(player.get_by_text("Step 1 of")).to_be_visible()
        assert page.locator("li a").all_inner_texts()[:-1] == [x.title for x in lessons()]
        assert sum(student.served.values()) < 200_000

        student.faults[".mjs"] = 404
        page.get_by_text("Start here").tap()
        student.wait_for_the_text()
        assert page.locator(".jp-RenderedMarkdown p").first.bounding_box()["width"] > 300
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        for control in student.controls():
            expect(control).to_be_in_viewport(ratio=1)
            control.tap(trial=True)  # nothing covers it
            assert min(map(control.bounding_box().get, ("width", "height"))) >= 40
        expect(page.locator(".jp-KernelStatus")).to_be_in_viewport()
        page.get_by_role("link", name="Next").tap()
        expect(page.locator(".jp-Notebook h1")).to_contain_text(lessons()[1].title)
        page.get_by_role("link", name="Lessons").tap()
        expect(page.get_by_text("Start here")).to_be_visible()


def test_ones_own_lesson_runs_with_no_solution_on_the_host_and_running_stores_nothing(runner, site):
    assert not any(SOLUTION in x.read_text("utf-8") for x in site.glob("lite/files/softplus*"))
    assert "Not answered yet" in json.dumps(runner.run_all())
    runner.page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    assert "softplus.ipynb" not in runner.stored()


@each_lesson
def test_a_solved_lesson_runs_in_the_tab(runner, lesson):
    solved = [x for x in lesson.notebook(solutions=True)["cells"] if x["cell_type"] == "code"]
    runner.replace_cells(["%reset -f", *("".join(cell["source"]) for cell in solved)])
    outputs = [output for cell in runner.run_all() for output in cell["outputs"]]
    assert [x["traceback"][-3:] for x in outputs if x["output_type"] == "error"] == []
    said = "".join("".join(x.get("text", "")) for x in outputs)
    assert "✗" not in said and "Nothing to show" not in said, said
    assert said.count("✓ Right") == sum("exercise" in x.words for x in lesson.cells())
    assert ("This browser offers no WebGPU adapter.\n" in said) == (lesson.number in (6, 10))
    assert "<iframe" in json.dumps(outputs)
    assert runner.outside == []
    assert sum(runner.served.values()) < 40e6


def test_what_if_runs_again_and_its_outputs_are_stored(runner, expect):
    runner.replace_cells([WHAT_IF, "print('one', end=''); display(2); print(3 * 111)"])
    outputs = runner.run_all()[1]["outputs"]
    assert [x.get("text") for x in outputs] == ["one", None, "333\n"]
    runner.wait_until_stored("softplus.ipynb", "333")
    runner.page.get_by_role("button", name="7", exact=True).click()
    expect(runner.page.frame_locator("iframe").first.locator("#frame")).to_contain_text(
        "stride (7,)"
    )


def test_stop_ends_an_endless_cell_even_one_that_prints(runner, expect):
    page, endless = runner.page, "while True: print('again and again')"
    runner.replace_cells([endless, "import edutensor as et; et.device('opencl')"])
    runner.run(0)
    expect(page.get_by_text("text is cut off after")).to_be_attached()
    page.get_by_role("button", name="Interrupt the kernel").tap()
    page.get_by_role("button", name="Restart Python").tap()
    runner.wait_for_the_kernel()
    runner.run(1)
    expect(page.get_by_text("a browser's tab has no drivers").first).to_be_attached(timeout=90_000)
    assert runner.sources()[0] == endless
    expect(page.locator("#course-notices > *")).to_have_count(0)


def test_a_python_that_cannot_start_says_why(writer, expect):
    notice = writer.page.locator("#notice-kernel")
    expect(notice).to_contain_text("as text/plain. It must serve .mjs files as text/javascript")
    for faults, words in [
        ({".wasm": "application/octet-stream"}, "must serve .wasm files as application/wasm"),
        ({".whl": 403}, "answers 403 for asttokens"),
        ({"pyodide.mjs": 501}, "Python cannot start: Failed to fetch dynamically imported module"),
    ]:
        writer.faults.clear()
        writer.faults.update(faults)
        writer.forget_the_cache()
        writer.reload()
        expect(notice).to_contain_text(words)


def test_an_edit_is_stored_within_a_second_and_the_storage_is_asked_to_persist(writer):
    page = writer.page
    page.evaluate("() => { navigator.storage.persist = () => { window.asked = true } }")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    assert writer.stored() == {}
    for words in ("first words", "more words"):
        writer.write([words])
        page.clock.run_for(500)
        writer.wait_until_stored(FIRST, words)
    page.clock.resume()
    page.wait_for_function("window.asked")


def test_text_typed_just_before_a_reload_is_kept_and_downloaded(writer):
    page = writer.page
    page.locator(".jp-CodeCell .cm-content").first.click()
    page.keyboard.type("# größe")
    page.evaluate(
        """() => { window.setTimeout = () => 1  // the page closes before a timer or a save ends
            jupyterapp.serviceManager.contents.save = () => new Promise(() => {})
            jupyterapp.shell.currentWidget.content.activeCell.editor.replaceSelection(" 2") }"""
    )
    writer.reload()
    writer.wait_until_stored(FIRST, "# größe 2")
    assert list(writer.stored()) == [FIRST]
    assert "# größe 2" in writer.download()["cells"][1]["source"]


def test_saves_that_overlap_or_fail_lose_nothing(writer, expect):
    page = writer.page
    page.evaluate(
        """async () => {
            const { contents } = jupyterapp.serviceManager
            const { model } = jupyterapp.shell.currentWidget
            const save = contents.save.bind(contents)
            contents.save = async (...args) => {
                if (window.full) throw new DOMException("the disk is full", "QuotaExceededError")
                const saved = await save(...args)
                return new Promise(give => setTimeout(give, 700, saved))
            }
            for (const n of [1, 2, 3]) {
                model.cells.get(0).sharedModel.setSource(`edit ${n}`)
                jupyterapp.commands.execute("docmanager:save")
                await new Promise(resume => setTimeout(resume, 600))
            }
        }"""
    )
    writer.wait_until_stored(FIRST, "edit 3")
    assert list(writer.stored()) == [FIRST]
    expect(page.locator(".jp-Dialog")).to_have_count(0)

    page.evaluate("window.full = true")
    writer.write(["edit 4"])
    expect(page.locator("#notice-storage")).to_contain_text("the disk is full")
    assert writer.download()["cells"][0]["source"] == "edit 4"
    page.evaluate("window.full = false; dispatchEvent(new Event('focus'))")
    writer.wait_until_stored(FIRST, "edit 4")
    expect(page.locator("#notice-storage")).to_have_count(0)


def test_two_tabs_follow_each_other_and_keep_both_sides_of_a_conflict(writer, expect):
    other = writer.other_tab()
    other.open_lesson(1)
    other.write(["from the other tab"])
    other.wait_until_stored(FIRST, "from the other tab")
    writer.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(writer.page.locator(".jp-Cell").first).to_contain_text("from the other tab")
    assert list(writer.stored()) == [FIRST]

    other.write(["theirs"])
    other.wait_until_stored(FIRST, '"theirs"')
    writer.write(["mine"])
    writer.wait_until_stored(FIRST, '"mine"')
    assert '"theirs"' in writer.stored()["01-one-line (copy 1).ipynb"]
    with writer.context.expect_page() as opened:
        writer.page.get_by_role("button", name="Open it").click()
    expect(opened.value.locator(".jp-Cell").first).to_contain_text("theirs")


def test_corrections_arrive_and_work_is_carried_over(writer, site, tmp_path, expect):
    from edutensor.course.site.building import _notebook

    def publish(*corrections):
        text = lessons()[2].path.read_text("utf-8")
        for old, new in corrections:
            text = text.replace(old, new, 1)
        (source := tmp_path / "source.md").write_text(text, "utf-8")
        published.write_text(json.dumps(_notebook(Lesson(source))))
        os.utime(published, (moment := 1e9 + len(corrections), moment))

    published = site / "lite/files" / lessons()[2].filename
    first, second = ("# 3. ", "# Corrected: "), ("\n## ", "\n```python\nadded\n```\n\n## ")
    writer.open_lesson(3)
    publish(first)
    writer.open_lesson(3)
    assert writer.sources()[0].startswith("# Corrected: ") and writer.stored() == {}

    sources = writer.sources()
    answer = next(n for n, x in enumerate(writer.cells()) if "answer-1" in str(x["metadata"]))
    writer.write([*sources[:answer], "my answer"])
    writer.insert(answer + 1, "my helper")
    writer.wait_until_stored(published.name, "my helper")
    mine = writer.sources()
    publish(first, second)
    writer.open_lesson(3)
    assert writer.sources() == mine
    writer.page.get_by_role("button", name="Update").click()
    writer.wait_until_stored(published.name, '"added"')
    assert [x for x in writer.sources() if x != "added"] == mine
    assert len({x["id"] for x in writer.cells()}) == len(mine) + 1
    assert "my answer" in writer.stored()[f"{published.stem} (copy 1).ipynb"]
    writer.reload()
    expect(writer.page.locator("#notice-kernel")).to_be_visible()
    expect(writer.page.locator("#notice-edition")).to_have_count(0)


def test_work_stored_by_the_released_site_opens_whole(writer, expect):
    """The record is what commit 3ba924b stored for the start of lesson 1, answered and run."""
    path = Path(__file__).parents[1] / "released/3ba924b-site.json"
    record = json.loads(path.read_text("utf-8"))
    writer.page.goto(f"{writer.url}lite/lab/index.html?workspace=01-one-line")
    expect(writer.page.get_by_text("Start here")).to_be_visible()
    writer.stored(adding=[record])
    writer.open_lesson(1)
    assert writer.cells() == record["content"]["cells"]
    writer.page.get_by_role("button", name="Update").click()
    writer.wait_until_stored(FIRST, "Exercise 1.5")
    answer, added = (cell["source"] for cell in record["content"]["cells"][5:7])
    assert writer.sources()[writer.sources().index(answer) + 1] == added


def test_other_files_are_listed_and_saved_too(writer):
    writer.page.get_by_role("link", name="Lessons").click()
    writer.page.get_by_role("link", name="Files").click()
    with writer.context.expect_page() as opened:
        writer.page.get_by_text("softplus_checks.py").dblclick()
    opened.value.locator("#course-download").wait_for()
    opened.value.locator(".cm-content").press_sequentially("# a note")
    writer.wait_until_stored("softplus_checks.py", "# a note")


def test_a_folder_of_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["site", str(tmp_path)]) == 2
    assert (tmp_path / "index.html").read_text() == "mine"
    assert "holds other files" in capsys.readouterr().err
