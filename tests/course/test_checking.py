import subprocess
import sys

import numpy as np
import pytest

from edutensor.course import check, solved
from edutensor.course.checking import Unanswered, exercise, require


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
