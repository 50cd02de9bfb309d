"""A PyTorch program gives the same numbers with the import swapped."""

import pytest

import edutensor as et
from tests.oracle.comparing import torch
from tests.oracle.tutorials import PROGRAMS


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_course_program_runs_with_the_import_swapped(program, device):
    with device:
        assert program(et) == pytest.approx(program(torch), rel=1e-3, abs=1e-5)
