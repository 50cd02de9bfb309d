"""Whose work is whose, in folders, zips and the platforms' downloads. Nothing is run here."""

import io
import json
import unicodedata
import zipfile

import pytest

from edutensor.cli import main
from edutensor.course.grading.folders import Folders
from edutensor.course.grading.submissions import Submission, SubmissionFinder
from tests.grading.classes import LESSON, code, notebook, save

WORK = json.dumps(notebook(setup_1="{}\nimport helpers\nopen('data/x.csv')"))
WHEN = "attempt_2026-10-01-09-00-00"
METADATA = """\
submission_1:
  :submitters:
  - {":name": Ann Lee, ":sid": 0071, ":email": a@example.org}
  - {":name": Bo Li, ":sid": '', ":email": b@example.org}
  :created_at: 2026-10-01 09:00:00.000000000 Z
submission_2:
  :submitters:
  - :name: Ann Lee
    :sid: '0072'
"""


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def notebooks(*names):
    return dict.fromkeys(names, WORK)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def find(tmp_path):
    def found_in(path):
        found = SubmissionFinder([LESSON], Folders(tmp_path, tmp_path / "marks", {})).in_class(path)
        work = [x for x in found if isinstance(x, Submission)]
        return work, {(x.student, x.name): x.cause for x in found if x not in work}

    return found_in


PACKED = zipped({"week1/a.ipynb": WORK, ".vscode/settings.json": "{}", "__MACOSX/week1/._a": ""})
LAYOUTS = {
    "Blackboard, numbers": (
        notebooks(f"Lab_1_20260011_{WHEN}_a.ipynb", f"Lab_1_20260012_{WHEN}_a.ipynb"),
        ["20260011", "20260012"],
    ),
    "Blackboard, underscores": (
        notebooks(f"Lab_1_a_lee_{WHEN}_a.ipynb", f"Lab_1_b_lee_{WHEN}_a.ipynb"),
        ["a_lee", "b_lee"],
    ),
    "Blackboard, receipts and two attempts": (
        notebooks(*(f"Lab_s_{x}_a.ipynb" for x in (f"a_{WHEN}", f"b_{WHEN}", f"b_{WHEN[:-1]}1")))
        | {f"Lab_s_{x}_{WHEN}.txt": f"Name: Al (Ed) Lee (s_{x})\r\nAssignment: Lab" for x in "ab"},
        ["s_a", "s_b", "s_b"],
    ),
    "Canvas": (
        notebooks("leeann_17_555_a.ipynb", "leeann_LATE_18_556_a.ipynb", "zoë_19_557_1_2_a.ipynb"),
        ["leeann_17", "leeann_18", "zoë_19"],
    ),
    "Canvas, anonymous": (
        notebooks(
            "anon_aB3xZ_555_a.ipynb", "LATE_anon_ab3xz_556_a.ipynb", "anon_12345_557_a.ipynb"
        ),
        ["anon_12345", "anon_aB3xZ", "anon_ab3xz"],
    ),
    "Moodle": (
        notebooks(
            "Ann Lee_17_assignsubmission_file/draft.ipynb",
            "Ann Lee_17_assignsubmission_file/final.ipynb",
            "Ann Lee_18_assignsubmission_file_a.ipynb",
            ". Cy_19_assignsubmission_file_/a.ipynb",
        ),
        [". Cy_19", "Ann Lee_17", "Ann Lee_17", "Ann Lee_18"],
    ),
    "Gradescope": (
        notebooks("export/submission_1/a.ipynb", "export/submission_2/a.ipynb")
        | {"export/submission_metadata.yml": METADATA, "export/submission_1/metadata.yml": ""},
        ["Ann Lee_0071", "Ann Lee_0072", "Bo Li_b@example.org"],
    ),
    "zips with folders": ({"first.zip": PACKED, "second.zip": PACKED}, ["first", "second"]),
    "an environment among the work": (
        notebooks("a/x.ipynb", "b.ipynb") | {"a/pyvenv.cfg": ""},
        ["a", "b"],
    ),
    "one name like Canvas's": (
        notebooks("a.lee.ipynb", "a.kim.ipynb", "lab_1_2_cy.ipynb"),
        ["a.kim", "a.lee", "lab_1_2_cy"],
    ),
    "copies": (
        notebooks("a/01-one-line.ipynb", "a/mine.ipynb", "a/mine-Copy1.ipynb", "b/lab_1_2_x.ipynb"),
        ["a", "a", "a", "b"],
    ),
}


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(("files", "students"), LAYOUTS.values(), ids=LAYOUTS)
def test_each_student_is_found_once(tmp_path, find, files, students, is_zipped):
    path = write(tmp_path / "in", {"all.zip": zipped(files)} if is_zipped else files)
    work, unmarked = find(path / "all.zip" if is_zipped else path)
    assert (sorted(x.student for x in work), unmarked) == (students, {})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (notebooks("monday/ann/a.ipynb", "monday/bo/a.ipynb"), "monday/ann/a.ipynb, monday/bo"),
        (notebooks("ann.ipynb", "late/bo.ipynb", "late/cy.ipynb"), "late/bo.ipynb, late/cy"),
        ({"ann.ipynb": WORK, "ann.zip": PACKED}, "ann.ipynb and ann.zip"),
        (notebooks("a_1_2_x.ipynb", "b_3_4_x.ipynb", "cy.ipynb"), "Canvas, except for cy.ipynb"),
        (notebooks("lab_1_20260011_a.ipynb", "lab_1_20260012_a.ipynb"), "one file of one student"),
        (
            notebooks("lab_1_71_ann.ipynb", "lab_1_72_bo.ipynb", "lb_1_73_c.ipynb"),
            "several students",
        ),
        ({"submission_3/a.ipynb": WORK, "submission_metadata.yml": METADATA}, "sent submission_3"),
        ({"submission_1/a.ipynb": WORK, "submission_metadata.yml": "- ["}, "cannot be read"),
    ],
)
def test_an_ambiguous_layout_stops_the_command(tmp_path, capsys, files, words):
    assert main(["grade", str(write(tmp_path / "in", files)), "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name",
    [unicodedata.normalize("NFD", "Zoë").encode(), "Zoë".encode("cp850")],
    ids=["macOS", "Windows"],
)
def test_a_zip_may_name_its_files_as_its_system_does(tmp_path, find, name):
    stand_in = "Z" * len(name)  # Python would mark a name with accents as UTF-8
    files = {f"class\\{stand_in}\\": "", f"class\\{stand_in}\\a.ipynb": WORK, "class/b.ipynb": WORK}
    (tmp_path / "in.zip").write_bytes(zipped(files).replace(stand_in.encode(), name))
    assert [x.student for x in find(tmp_path / "in.zip")[0]] == ["Zoë", "b"]


@pytest.mark.parametrize(
    "names",
    [
        ("ann_1_5_a.ipynb", "ann_1_6_helpers-1.py", "bo_2_7_a.ipynb"),
        (f"L_ann_{WHEN}_a.ipynb", f"L_ann_{WHEN}_helpers.py", f"L_bo_{WHEN}_a.ipynb"),
        ("ann/a.ipynb", "ann/helpers.py", "bo/a.ipynb"),
    ],
)
def test_a_notebook_gets_its_own_students_files_under_their_own_names(tmp_path, find, names):
    work, unmarked = find(write(tmp_path / "in", notebooks(*names) | {names[1]: "x = 1"}))
    assert [sorted(x.files) for x in work] == [["a.ipynb", "helpers.py"], ["a.ipynb"]]
    assert unmarked == {}


def test_every_file_is_marked_used_or_listed(tmp_path, find):
    causes = {
        "other.ipynb": (json.dumps({"cells": [code("1")]}), "none of the lessons"),
        "essay.pdf": (b"%PDF\xff", "no notebook"),
        "data/cut.ipynb": (WORK[:999], "damaged"),
        "bad.zip": (b"PK", "unpacked"),
        "twice.zip": (zipped(notebooks("a/x.ipynb", "a\\x.ipynb")), "two files"),
    }
    folder = write(tmp_path / "in/ann", {name: data for name, (data, _) in causes.items()})
    write(folder, {"a.ipynb": WORK, "data/x.csv": "", "venv/pyvenv.cfg": "", ".DS_Store": ""})
    save(tmp_path / "secret.py", "")
    (folder / "helpers.py").symlink_to(tmp_path / "secret.py")
    (tmp_path / "in/absent").mkdir()
    (work,), unmarked = find(tmp_path / "in")
    assert "helpers.py" not in work.files and "data/x.csv" in work.files
    expected = {("ann", f"ann/{name}"): words for name, (_, words) in causes.items()}
    expected |= {("ann", "ann/helpers.py"): "a link", ("absent", "absent"): "empty"}
    assert unmarked.keys() == expected.keys()
    assert [key for key, words in expected.items() if words not in unmarked[key]] == []


@pytest.mark.parametrize(
    ("files", "student"),
    [
        ({f"L_ann_{WHEN}_a.ipynb": WORK, f"L_bo_{WHEN}.txt": "Name: Bo (bo)"}, "bo"),
        ({"ann_1_5_a.ipynb": WORK, "bo_2_link.html": ""}, "bo_2"),
        ({"submission_1/a.ipynb": WORK, "submission_metadata.yml": METADATA}, "Ann Lee_0072"),
    ],
)
def test_a_student_who_sent_no_notebook_is_listed(tmp_path, find, files, student):
    assert [x for x, _ in find(write(tmp_path / "in", files))[1]] == [student]
