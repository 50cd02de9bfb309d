import pytest

from edutensor.course.sources import Lesson, lessons

EXERCISE = """\
```python exercise
def f():
    # -- solution
    return 4
    # -- blank
    raise NotImplementedError
    # -- wrong: Count again
    return 5
    # -- also right
    return 2 + 2
    # -- end
```
"""


@pytest.fixture
def lesson_of(tmp_path):
    def write(text):
        path = tmp_path / "01-test.md"
        path.write_text(text, "utf-8")
        return Lesson(path)

    return write


def texts(lesson, solutions=False):
    return ["".join(cell["source"]) for cell in lesson.notebook(solutions=solutions)["cells"]]


def test_the_course_has_thirteen_lessons_numbered_as_their_titles_are():
    assert [lesson.number for lesson in lessons()] == list(range(1, 14))
    for lesson in lessons():
        assert texts(lesson)[0].startswith(f"# {lesson.number}. ")


def test_python_fences_and_headings_start_cells(lesson_of):
    lesson = lesson_of("# Title\n\n## One\n\n```py\nshown\n```\n\n```python\nrun\n```\n\nEnd\n")
    assert texts(lesson) == ["# Title", "## One\n\n```python\nshown\n```", "run", "End"]


def test_each_copy_gets_its_own_part_of_a_hole(lesson_of):
    lesson = lesson_of(EXERCISE)
    assert texts(lesson, solutions=True) == ["def f():\n    return 4"]
    assert texts(lesson) == ["def f():\n    raise NotImplementedError"]
    assert lesson.cells()[0].holes[0].wrong == [("Count again", "    return 5\n")]
    assert lesson.cells()[0].holes[0].also_right == ["    return 2 + 2\n"]


def test_windows_line_endings_give_the_same_notebook(lesson_of):
    lesson = lesson_of(EXERCISE)
    expected = texts(lesson)
    lesson.path.write_bytes(EXERCISE.replace("\n", "\r\n").encode())
    assert texts(lesson) == expected


def test_spaces_at_the_end_of_a_line_are_kept_except_after_a_fence_or_marker(lesson_of):
    lesson = lesson_of(f"one\ntwo\n{EXERCISE}".replace("\n", "  \n"))
    assert texts(lesson) == ["one  \ntwo  ", "def f():  \n    raise NotImplementedError  "]
    assert lesson.cells()[1].holes[0].wrong == [("Count again", "    return 5  \n")]


@pytest.mark.parametrize(
    ("right", "slip", "complaint"),
    [
        ("    # -- end\n", "", "finish with"),
        ("# -- solution", "# -- solutoin", "must start with"),
        ("# -- blank", "# -- student", "parts are"),
        ("# -- also right", "# -- right", "parts are"),
        ("python exercise", "python", "needs ```python exercise"),
        ("python exercise", "python exercize", "exercize is not one of"),
        ("python exercise", "py exercise", "outside a code cell"),
    ],
)
def test_a_slip_that_could_leak_a_solution_is_refused(lesson_of, right, slip, complaint):
    with pytest.raises(ValueError, match=f"01-test.md: .*{complaint}"):
        lesson_of(EXERCISE.replace(right, slip)).cells()


def test_a_hole_may_be_indented_with_tabs(lesson_of):
    lesson = lesson_of(EXERCISE.replace("    ", "\t"))
    assert texts(lesson) == ["def f():\n\traise NotImplementedError"]


@pytest.mark.parametrize(
    "marker",
    [
        *(
            "# --{}",
            "#-- {}",
            "# - {}",
            "# — {}",
            "## -- {}",
            "# --- {} ---",
            "# == {}",
            "// -- {}",
        ),
        *("x = 1  # -- {}", "#\N{NO-BREAK SPACE}-- {}", "### BEGIN {}", "# {}"),
    ],
)
@pytest.mark.parametrize("word", ["solution", "SOLUTION"])
def test_a_marker_that_is_nearly_right_is_refused_even_beside_a_right_one(lesson_of, marker, word):
    text = EXERCISE.replace("def f", f"{marker.format(word)}\nsecret = 4\ndef f")
    with pytest.raises(ValueError, match="nearly a hole's marker"):
        lesson_of(text).cells()


def test_a_mistyped_marker_does_not_put_a_right_answer_into_the_blank(lesson_of):
    text = EXERCISE.replace("# -- wrong: Count again", "# --also right")
    with pytest.raises(ValueError, match="`# --also right` is nearly"):
        lesson_of(text).cells()


def test_ordinary_comments_and_headings_are_no_markers(lesson_of):
    code = "# end of the loop\n# The solution is unique.\nx = 1  # wrong: too small\ny = 7 // -x"
    assert texts(lesson_of(f"## Solution\n```python\n{code}\n```\n")) == ["## Solution", code]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("edutensor.core.op:MUL", "MUL = BinaryOp("),
        ("edutensor.core.op:MATMUL", "MATMUL: Op = Op("),
        ("edutensor.core.array:Array.empty", "@staticmethod\ndef empty("),
    ],
)
def test_a_lesson_quotes_the_librarys_own_source(lesson_of, name, start):
    (text,) = texts(lesson_of(f"{{{{source {name}}}}}\n"))
    _, file, code = text.removesuffix("```").split("\n", 2)
    assert file == f"# {name.split(':')[0].replace('.', '/')}.py"
    assert code.startswith(start)
    compile(code, name, "exec")


def test_quoting_what_has_gone_is_an_error(lesson_of):
    with pytest.raises(LookupError, match="GONE"):
        lesson_of("{{source edutensor.core.op:GONE}}\n").cells()
