import subprocess
import sys
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

import edutensor as et
from edutensor.course import attempt, check, lesson03, lesson08, lesson11, solved
from edutensor.course.checking import Unanswered, exercise, require
from edutensor.course.comparing import chosen, same


@exercise
def is_four(answer):
    require((answer() if callable(answer) else answer) == 4, "Count again.")
    return "Two and two."


def test_a_check_is_a_plain_function_that_raises_assertion_error():
    assert is_four(4) == "Two and two."
    with pytest.raises(AssertionError, match="Count again"):
        is_four(5)


def unwritten():
    raise NotImplementedError


@pytest.mark.parametrize("blank", [..., (1, ...), {"a": ...}, [[1, 2], [3, ...]], unwritten])
def test_a_blank_is_told_from_a_wrong_answer(blank):
    with pytest.raises(Unanswered):
        is_four(blank)


def test_an_answer_that_crashes_is_rejected_with_its_own_line_and_error():
    def crashing():
        return np.linalg.inv(np.zeros((2, 2)))

    with pytest.raises(AssertionError, match=r"`return np.linalg.inv.*LinAlgError:\nSingular"):
        is_four(crashing)


def test_the_line_is_the_students_also_under_a_librarys_decorator():
    @np.errstate(all="ignore")
    def crashing():
        return [][0]

    with pytest.raises(AssertionError, match=r"`return \[\]\[0\]` raised IndexError"):
        is_four(crashing)


def test_an_answer_of_the_wrong_type_is_not_blamed_on_a_line_of_a_library():
    with pytest.raises(AssertionError, match=r"^`film` should return a tensor.*`return` missing"):
        lesson08.separate_frames(lambda camera, count: None)
    with pytest.raises(AssertionError, match=r"^Trying your answer raised TypeError"):
        lesson08.borrowed_frame(5)


def test_a_blank_in_an_earlier_exercise_is_named():
    with pytest.raises(Unanswered, match="In `unwritten`"):
        is_four(lambda: unwritten() + 1)


def test_check_prints_each_verdict_and_raises_for_none(capsys):
    for answer in (4, ..., 5):
        check(is_four, answer)
    out, err = capsys.readouterr()
    assert out.startswith("✓ Right. Two and two.\n○ Not answered yet.")
    assert err == "✗ Not yet. Count again.\n"


def test_solved_is_silent(capsys):
    assert [solved(is_four, answer) for answer in (4, ..., 5)] == [True, False, False]
    assert capsys.readouterr() == ("", "")


def test_a_student_can_interrupt_an_endless_answer():
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(is_four, interrupted)


def test_checks_still_reject_when_python_drops_asserts():
    code = "from edutensor.course import lesson04; lesson04.diamond(1, 1)"
    result = subprocess.run([sys.executable, "-O", "-c", code], capture_output=True, text=True)
    assert "AssertionError" in result.stderr


def test_an_answer_outside_the_choices_is_not_taken_for_a_misconception():
    with pytest.raises(AssertionError, match="Write True or False"):
        lesson08.who_sees_the_write(defaultdict(lambda: "False"))
    with pytest.raises(AssertionError, match="Write 'elementwise', 'reduce',"):
        lesson11.which_kernel(defaultdict(lambda: "Elementwise"))


def test_a_revealing_matrix_is_not_blamed_when_the_suspect_was_mended():
    with pytest.raises(AssertionError, match="fixed `Suspect` already"):
        lesson03.revealing_input(SimpleNamespace(apply=et.matmul), [[1, 2], [3, 4]])


def test_an_attempt_gives_an_errors_cause_without_the_librarys_remedy(capsys):
    with attempt():
        np.tanh(et.ones(1, requires_grad=True))
    said = capsys.readouterr().out
    assert "`np.tanh(et.ones(1, requires_grad=True))` raised" in said
    assert "detach" not in said


@pytest.mark.parametrize("base", [object, int, float, str, list, dict])
@pytest.mark.parametrize("right", [4, 2.5, True, "cpu", [1, 2], {"a": 1}, et.float32, None])
def test_an_object_that_claims_to_equal_everything_equals_no_answer(base, right):
    anything = type("Anything", (base,), {"__eq__": lambda *_: True, "__ne__": lambda *_: False})()
    assert same(right, right)
    assert not same(anything, right)
    assert not same([{"a": anything}], [{"a": right}])
    with pytest.raises(AssertionError):
        chosen({"key": anything}, "key", ("other", right), right, "")
