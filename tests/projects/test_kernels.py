"""The kernels project accepts right answers in any style, and names the mistake in wrong ones."""

import re

import pytest

from edutensor.course.checking import solved
from edutensor.course.handouts import guide_of
from edutensor.course.starters import SOLUTION
from edutensor.projects import kernels
from edutensor.projects.kernels import tasks
from tests.projects.kernel_answers import MISTAKES, PRELUDE, RIGHT


def solution(name):
    return (guide_of("kernels").path.with_name("exercises") / tasks.FILES[name]).read_text("utf-8")


def saved(name, text, folder):
    (folder / tasks.FILES[name]).write_text(text, "utf-8")
    return folder


@pytest.mark.parametrize("name", tasks.FILES)
def test_right_answers_pass_in_any_style(name, tmp_path):
    others = [PRELUDE + SOLUTION.sub(lambda _, x=body: x, solution(name)) for body in RIGHT[name]]
    for text in (solution(name), *others):
        assert "global reads" in kernels.stage(name)(saved(name, text, tmp_path))


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_is_named(name, right, wrong, words, tmp_path):
    with pytest.raises(AssertionError, match=words):
        kernels.stage(name)(saved(name, solution(name).replace(right, wrong, 1), tmp_path))


SLIPS = {" < ": " <= ", " > ": " >= ", " >= ": " > ", " + ": " - ", " += ": " = ", " && ": " || "}
SLIPS |= {"barrier(CLK_LOCAL_MEM_FENCE);": "", ": 0": ": 1", "(0)": "(1)", "(1)": "(0)"}
SLIPS |= {"rows": "columns", "_global_": "_local_", "_group_": "_local_", "* k ": "* m "}
# These mutants are right too. Each is a stage, and the text from the change to the end of its line.
HARMLESS = {
    ("prefix_sum", ": 1;"),
    ("prefix_sum", "<= GROUP; gap *= 2) {"),
    ("layer_norm", ": 1, mean = 0;"),
    ("layer_norm", "<= 2; pass++) {"),
    ("matmul", ": 1;"),
    ("matmul", "<= k; start += TILE) {"),
    ("attention", ": 1;"),
    ("attention", "<= m; start += GROUP) {"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", tasks.FILES)
def test_every_harmful_mutant_of_a_solution_fails(name, tmp_path):
    text, passed = solution(name), set()
    for slip in re.compile("|".join(map(re.escape, SLIPS))).finditer(text, text.index("-- sol")):
        rest = SLIPS[slip[0]] + text[slip.end() :]
        if solved(kernels.stage(name), saved(name, text[: slip.start()] + rest, tmp_path)):
            passed.add(rest.partition("\n")[0].strip())
    assert passed == {line for stage, line in HARMLESS if stage == name}


def test_the_view_shows_the_case_that_fails_and_what_it_prints(tmp_path, capsys):
    wrong = 'if (i == 0) printf("n is %d\\n", n); if (i < 13) out'
    saved("add_scaled", solution("add_scaled").replace("if (i < n) out", wrong), tmp_path)
    with pytest.raises(AssertionError, match=r"^With a of 32 .* writes out\[13\]") as verdict:
        kernels.stage("add_scaled")(tmp_path)
    view = kernels.view("add_scaled", tmp_path)
    case, printed = capsys.readouterr().out.splitlines()
    assert str(verdict.value).startswith(case.rstrip(":"))
    assert printed == "n is 32"
    assert "32 work-items in 4 groups" in view.text(view.steps - 1)


def test_the_guide_numbers_the_stages_as_their_files_and_links_to_each():
    sections = re.split(r"^## \d+\. ", guide_of("kernels").path.read_text("utf-8"), flags=re.M)[1:]
    assert kernels.STAGES[18] is kernels.digits  # as in the folders that students already have
    for number, (stage, text) in enumerate(zip(kernels.STAGES, sections, strict=True), 1):
        if stage is not kernels.digits:
            file = f"{number:02}-{stage.__name__}.cl"
            assert f"[{file}]({tasks.FILES[stage.__name__]})" in text
