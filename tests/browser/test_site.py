"""The static site in Chromium: every solved lesson runs in the tab, and work is kept."""

import json

import pytest

from edutensor.cli import main
from edutensor.course.sources import lessons
from tests.course.cells import each_lesson
from tests.course.own import SOLUTION, write_own_folder

pytestmark = pytest.mark.slow
WHAT_IF = """import edutensor as et
et.viz.what_if(lambda step: et.viz.strides(et.arange(14)[::step]), step=[2, 7])"""


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    from tests.browser.lab import launch
    from tests.browser.site import visit

    site = tmp_path_factory.mktemp("host") / "course"
    assert main(["site", str(site)]) == 0
    with launch() as browser, visit(browser, site) as student:
        yield student


def test_the_front_page_has_a_view_that_steps_at_once(student, expect):
    student.page.goto(student.url)
    player = student.page.frame_locator("iframe")
    player.get_by_role("button", name="Next").click()
    expect(player.get_by_text("Step 2 of")).to_be_visible()
    assert student.page.locator("li a").all_inner_texts() == [x.title for x in lessons()]
    assert sum(student.served.values()) < 200_000


@each_lesson
def test_a_solved_lesson_runs_in_the_tab(student, lesson):
    student.open_lesson(lesson.number)
    assert student.page.evaluate("[...jupyterapp.serviceManager.kernels.running()].length") == 1
    student.write(["".join(cell["source"]) for cell in lesson.notebook(solutions=True)["cells"]])
    cells = student.run_all()
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert [x["traceback"][-3:] for x in outputs if x["output_type"] == "error"] == []
    said = "".join("".join(x.get("text", "")) for x in outputs)
    assert "✗" not in said and "Nothing to show" not in said, said
    assert said.count("✓ Right") == sum("exercise" in x.words for x in lesson.cells())
    assert "<iframe" in json.dumps(outputs)
    assert student.outside == []
    assert sum(student.served.values()) < 40e6


def test_what_if_runs_again_and_a_restart_ends_an_endless_cell(student, expect):
    page = student.page
    student.open_lesson(2)
    student.write(["", WHAT_IF])
    student.run(1)
    page.get_by_role("button", name="7", exact=True).click()
    expect(page.frame_locator("iframe").first.locator("#frame")).to_contain_text("stride (7,)")
    student.write(["", "while True: pass"])
    student.run(1)
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus === 'busy'"
    )
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    student.wait_for_the_kernel()
    student.write(["", "import edutensor as et; et.device('opencl')"])
    student.run(1)
    expect(page.get_by_text("a browser's tab has no drivers").first).to_be_visible(timeout=60_000)


def test_work_survives_a_reload_and_can_be_downloaded(student):
    page = student.page
    student.open_lesson(1)
    student.write(["my own words"])
    page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    page.reload()
    student.wait_for_the_kernel()
    with page.expect_download() as download:
        page.locator(".jp-NotebookPanel-toolbar:visible").get_by_text("Download").click()
    assert "my own words" in json.loads(download.value.path().read_bytes())["cells"][0]["source"]


def test_ones_own_lesson_runs_in_the_tab_with_no_solution_on_the_host(student, tmp_path):
    from tests.browser.site import visit

    site, mine = tmp_path / "course", write_own_folder(tmp_path)
    assert main(["site", str(site), "--from", str(mine)]) == 0
    assert not any(SOLUTION in x.read_text("utf-8") for x in (site / "lite/files").iterdir())
    with visit(student.context.browser, site) as other:
        other.open_lesson(1)
        assert "Not answered yet" in json.dumps(other.run_all())


def test_a_folder_of_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "index.html").write_text("mine")
    assert main(["site", str(tmp_path)]) == 2
    assert (tmp_path / "index.html").read_text() == "mine"
    assert "holds other files" in capsys.readouterr().err
