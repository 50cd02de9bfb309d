"""Each project solved, blank, with typical mistakes, and with stages left out."""

import importlib
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from nbclient import NotebookClient

from edutensor.cli import main
from edutensor.course import starters
from edutensor.course.checking import Unanswered
from edutensor.course.handouts import NAMES, files_of, guide_of, starters_of
from edutensor.course.site import runtime
from edutensor.projects import framework, parallel
from edutensor.projects.parallel.cluster import copies_in, rounds
from tests.projects.mistakes import MISTAKES
from tests.projects.right_answers import RIGHT_ANSWERS

each_project = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module")
def site_wheel(tmp_path_factory):
    runtime._pack_edutensor(folder := tmp_path_factory.mktemp("site"))
    with zipfile.ZipFile(*folder.iterdir()) as wheel:
        return {file: wheel.read(file).decode(errors="replace") for file in wheel.namelist()}


def solutions(name):
    return guide_of(name).path.with_name("exercises")


def stages(name):
    return {x.__name__: x for x in importlib.import_module(f"edutensor.projects.{name}").STAGES}


def handed_out(name, folder, solved=False):
    assert main(["projects", str(folder), "--only", name]) == 0
    if solved:
        shutil.copytree(solutions(name), folder / name, dirs_exist_ok=True)
    return folder / name


def changed(folder, right, wrong):
    (path,) = (x for x in folder.glob("*.py") if right in x.read_text("utf-8"))
    path.write_text(path.read_text("utf-8").replace(right, wrong, 1), "utf-8")
    return folder


def cases(answers):
    """The checks that train a model or generate many texts take seconds each."""
    slow = {"stories", "digits", "training", "generating", "batching"}
    return [
        pytest.param(name, *x, id=f"{name}-{x[0]}", marks=pytest.mark.slow if x[0] in slow else ())
        for name, each in answers.items()
        for x in each
    ]


@each_project
def test_the_solutions_are_cut_out_of_the_handout_and_the_sites_wheel(name, site_wheel):
    texts = [path.read_text("utf-8") for path in starters.starters(name)]
    holes = [hole[3] for text in texts for hole in starters.SOLUTION.finditer(text)]
    assert len(holes) >= len(texts) > 0
    shipped = [text for file, text in site_wheel.items() if "/projects/" in file]
    shared = "".join([*files_of(name).values(), *shipped])
    assert [hole for hole in holes if hole.strip() in shared] == []
    for file, text in starters_of(name).items():
        assert site_wheel[f"edutensor/projects/{name}/exercises/{file}"] == text
    assert not [file for file in site_wheel if re.fullmatch(r"edutensor/course/.*\.md", file)]


def test_a_solution_with_a_mistyped_marker_is_not_handed_out(tmp_path, monkeypatch):
    path = tmp_path / "mine/exercises/a.py"
    path.parent.mkdir(parents=True)
    path.write_text("def f():\n    # -- solution\n    return 1\n    #-- end\n")
    monkeypatch.setattr(starters, "_PROJECTS", tmp_path)
    with pytest.raises(ValueError, match=r"a\.py has a solution"):
        starters.starters("mine")


@each_project
def test_every_stage_is_in_the_guide(name):
    guide = files_of(name)[f"{name}.ipynb"]
    for stage in stages(name):
        assert re.search(rf'check\({name}\.(stage\(\\")?{stage}\b', guide)


@each_project
def test_every_stage_is_unanswered_at_first(name, tmp_path):
    folder = handed_out(name, tmp_path)
    for stage in stages(name).values():
        with pytest.raises(Unanswered):
            stage(folder)


@pytest.mark.parametrize(("name", "stage", "right", "wrong", "words"), cases(MISTAKES))
def test_a_mistake_is_named(name, stage, right, wrong, words, tmp_path):
    folder = changed(handed_out(name, tmp_path, solved=True), right, wrong)
    with pytest.raises(AssertionError, match=words):
        stages(name)[stage](folder)


@pytest.mark.parametrize(("name", "stage", "module", "code"), cases(RIGHT_ANSWERS))
def test_a_right_answer_in_another_style_passes(name, stage, module, code, tmp_path):
    folder = handed_out(name, tmp_path, solved=True)
    with (folder / f"{module}.py").open("a", encoding="utf-8") as file:
        file.write(code)
    assert stages(name)[stage](folder)


@pytest.mark.parametrize(
    ("name", "stage", "line", "printed"),
    [
        ("parallel", "ring_sums", "number = (i - 2 - turn) % n", "parts[i][0].sum().item()"),
        ("parallel", "overlap", "made[number] = grad", "grad.flatten()[:1]"),
        ("serving", "cache", "self.lengths[layer] = end", "key.mean()"),
    ],
)
def test_a_debugging_print_is_shown_and_costs_nothing(name, stage, line, printed, tmp_path, capsys):
    folder = handed_out(name, tmp_path, solved=True)
    assert stages(name)[stage](changed(folder, line, f"{line}; print('look', {printed})"))
    assert "look" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="NameError"):
        stages(name)[stage](changed(folder, printed, "mistyped"))


def test_the_view_shows_the_students_code_on_the_case_that_fails(tmp_path, capsys, monkeypatch):
    folder = handed_out("parallel", tmp_path, solved=True)
    monkeypatch.setattr("edutensor.viz.timeline", lambda recording: rounds(copies_in(recording)))
    assert parallel.view(parallel.star, folder) == 5
    assert "For star_all_reduce on 4 devices, which passes" in capsys.readouterr().out
    changed(folder, "zip(copies, waiting", "zip([x], waiting")
    assert parallel.view(parallel.star, folder) == 6
    assert "For broadcast to 7 devices, which fails" in capsys.readouterr().out
    assert parallel.view(parallel.sharing_out, changed(folder, "copy.deepcopy", "")) is None


def test_a_view_of_an_array_is_drawn_in_its_arguments_storage(tmp_path):
    folder = handed_out("framework", tmp_path, solved=True)
    assert "result reads storage B" not in repr(framework.view(framework.views, folder))
    changed(folder, "if is_contiguous(a):", "if False:")
    assert "result reads storage B" in repr(framework.view(framework.views, folder))


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
def test_every_stage_teaches_and_every_link_leads_to_a_file(name):
    text = guide_of(name).path.read_text("utf-8")
    sections = re.findall(r"(?ms)^## \d+\. .*?(?=^## |\Z)", text)
    assert len(sections) == len(stages(name))
    for section in sections:
        assert re.search(r"(?s)\*\*Goal.*\*\*The idea.*\*\*Write.*\.py\).*Hint 1.*Hint 2", section)
    assert set(re.findall(r"\]\((\S+?)\)", text)) == set(starters_of(name))


def test_the_command_checks_a_project_or_a_folder_of_them(tmp_path, capsys):
    assert main(["projects", str(tmp_path), "--check"]) == 2
    assert "holds no project's files" in capsys.readouterr().err and not any(tmp_path.iterdir())
    folder = handed_out("framework", tmp_path)
    shutil.copy(solutions("framework") / "arrays.py", folder)
    changed(folder, "[], 1\n", "[], 2\n")
    for place in (tmp_path, folder):
        assert main(["projects", str(place), "--check"]) == 1
        said = capsys.readouterr().out
        assert re.search("(?s)stage 1 fails.*stage 4 passes.*stage 5 is not answered", said)


@pytest.mark.parametrize(
    "name", ["framework", pytest.param("serving", marks=pytest.mark.slow), "parallel"]
)
def test_a_stage_passes_with_every_other_stage_blank(name, tmp_path):
    folder = handed_out(name, tmp_path)

    def only(number, text):
        def kept(hole):
            own = re.findall(r"Stage (\d+):", text[: hole.start()])[-1] == str(number)
            return hole[0] if own else f"{hole[1]}raise NotImplementedError\n"

        return starters.SOLUTION.sub(kept, text)

    for number, stage in enumerate(stages(name).values(), 1):
        for path in solutions(name).glob("*.py"):
            (folder / path.name).write_text(only(number, path.read_text("utf-8")), "utf-8")
        said = stage(folder)
    assert "Stand-ins did the work of stage 1, 2, 3" in said


def test_a_students_files_are_kept_pytest_runs_and_slips_are_told(tmp_path):
    folder = handed_out("framework", tmp_path)
    text = (solutions("framework") / "arrays.py").read_text("utf-8")
    (folder / "arrays.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    handed_out("framework", tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "-x", folder]
    said = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert "1 failed, 4 passed" in said
    assert "In `add`, put your code" in said
    (folder / "layers.py").write_text("def f(:\n")
    with pytest.raises(AssertionError, match=r"(?s)In layers.py.*SyntaxError.*line 1"):
        stages("framework")["layout"](folder)
    with pytest.raises(AssertionError, match=r"no arrays\.py"):
        stages("framework")["layout"](tmp_path)


@pytest.mark.slow
@each_project
@pytest.mark.parametrize("solved", [False, True], ids=["blank", "solved"])
def test_the_guide_runs_to_its_end(name, solved, tmp_path):
    folder = handed_out(name, tmp_path, solved)
    notebook = nbformat.read(folder / f"{name}.ipynb", 4)
    NotebookClient(notebook).execute(cwd=folder)
    said = "".join(x.get("text", "") for cell in notebook.cells for x in cell.get("outputs", []))
    assert said.count("✓" if solved else "○") == len(stages(name))
    assert not solved or not re.search("Nothing to show|Stand-ins did", said)
