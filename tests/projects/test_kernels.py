"""The kernels project accepts right answers in any style, and names the mistake in wrong ones."""

import pytest

from edutensor.course.handouts import guide_of
from edutensor.projects import kernels
from edutensor.projects.kernels import tasks
from tests.projects.kernel_answers import MISTAKES


def solution(name):
    return (guide_of("kernels").path.with_name("exercises") / tasks.FILES[name]).read_text("utf-8")


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_is_named(name, right, wrong, words, tmp_path):
    (tmp_path / tasks.FILES[name]).write_text(solution(name).replace(right, wrong, 1), "utf-8")
    with pytest.raises(AssertionError, match=words):
        kernels.stage(name)(tmp_path)
