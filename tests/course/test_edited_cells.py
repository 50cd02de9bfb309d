"""Students also edit the lines around an exercise's hole, and build on wrong answers."""

import pytest

from tests.course.cells import cell_with, notebook_of


def verdict(notebook, code):
    (said,) = notebook.run(code).values()
    return said


def edited(code, old, new):
    assert code.count(old) == 1
    return code.replace(old, new)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("", "Is a `return` missing?"),
        ("    return loss", "Use .item()"),
        ("        return loss.item()", "should be 4, but it is 1"),
    ],
)
def test_an_epoch_must_return_its_last_loss(new, words):
    code = edited(cell_with("def train_epoch", 5), "    return loss.item()", new)
    assert words in verdict(notebook_of(5), code)


def test_a_missing_guard_is_not_taken_for_a_transposed_read(opencl):
    code = edited(cell_with("MATMUL =", 10), "if (i >= n * m) return;", "")
    said = verdict(notebook_of(10), code)
    assert "guard" in said and "transposed" not in said


@pytest.mark.parametrize(
    ("number", "earlier", "old", "new", "later", "exercise"),
    [
        (4, "def backward_order", "reverse=True", "reverse=False", "def backward(", "4.3"),
        (11, "def addresses", "return places", "return 4 * places", "def reduce", "11.3"),
        (11, "def addresses", "return places", "return 0 * places", "def scatter", "11.3"),
        (12, "def upload", "/ 16", "/ 255", "def step(", "12.2"),
        (12, "def accumulate", "(len(x_piece) / len(x))", "1", "def step(", "12.3"),
    ],
)
def test_a_right_answer_is_not_blamed_for_the_wrong_one_that_it_builds_on(
    number, earlier, old, new, later, exercise
):
    notebook = notebook_of(number)
    notebook.run(edited(cell_with(earlier, number), old, new))
    assert f"Finish exercise {exercise} first" in verdict(notebook, cell_with(later, number))
