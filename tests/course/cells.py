"""Running a lesson's cells in this process, as a notebook would."""

import ast
import contextlib
import dataclasses
import io
import itertools
import linecache
from pathlib import Path

import pytest

from edutensor.course import check_cells
from edutensor.course.sources import lessons

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)
_cell_numbers = itertools.count()


def ask_for_devices(lesson, request):
    """Kernels in OpenCL C cannot be judged without a driver."""
    if lesson.number == 10:
        request.getfixturevalue("opencl")


def cell_with(text, number):
    """The code, with solutions, of a lesson's one cell that holds a text."""
    cells = (cell for cell in lessons()[number - 1].cells() if cell.kind == "code")
    (code,) = (code for cell in cells if text in (code := cell.text(solutions=True)))
    return code


def notebook_of(number):
    """A notebook that has run a lesson's setup and its solved exercises, without their checks."""
    notebook = Notebook()
    for cell in lessons()[number - 1].cells():
        if {"exercise", "setup"} & set(cell.words):
            notebook.run(cell.text(solutions=True).partition("\ncheck(")[0])
    return notebook


def with_answers(cell, answers):
    """A cell's code, with answers in some holes and the solutions in the rest."""
    parts = [answers.get(part, part) for part in cell.parts]
    return dataclasses.replace(cell, parts=parts).text(solutions=True)


class Notebook(dict):
    """A notebook's variables. It notes which of them the last cell set, and which it found."""

    def __init__(self):
        super().__init__(__name__="__main__", In=[], display=lambda value: print(repr(value)))
        self.set, self.found = set(), set()

    def __getitem__(self, name):
        value = super().__getitem__(name)
        if name not in self.set:
            self.found.add(name)
        return value

    def __setitem__(self, name, value):
        self.set.add(name)
        super().__setitem__(name, self._check if name == "check" else value)

    def _check(self, judge, *args, **kwargs):
        try:
            assert isinstance(judge(*args, **kwargs), str), "a check returns its sentence"
            self.verdicts[judge] = None
        except AssertionError as error:
            self.verdicts[judge] = str(error)

    def run(self, code):
        """Run a cell, and return what each of its checks said: None, or why it refused."""
        self.set, self.found, self.verdicts = set(), set(), {}
        self.get("In").append(check_cells.split(code, {})[0])
        if code.startswith("%%writefile "):
            name, _, text = code.removeprefix("%%writefile ").partition("\n")
            Path(name).write_text(text + "\n", "utf-8")
            code = "pass"
        # Recordings read the student's lines from here, as they do in a notebook.
        file = f"<cell {next(_cell_numbers)}>"
        linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
        tree = ast.parse(code)
        last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(tree, file, "exec"), self)
            if last:
                value = eval(compile(ast.Expression(last.value), file, "eval"), self)
                print("" if value is None else repr(value))
                self.value = value
        self.output = printed.getvalue()
        return self.verdicts
