"""Programs written for PyTorch run unedited, and print PyTorch's losses."""

import re
from pathlib import Path

import pytest

from tests.compat.running import printed, python, run
from tests.viz.pages import drawn_in

FOLDER = Path(__file__).parent
PROGRAMS = [
    "classifier.py --dropout 0",
    "vae.py",
    "dcgan.py",
    "wgan.py",
    "recurrent_lm.py --dropout 0",
    "recurrent_lm.py --dropout 0 --model GRU",
    "transformer_lm.py --dropout 0",
    "policy_gradient.py",
]


def numbers(done):
    return [float(word) for word in re.findall(r"\S*\d\S*|nan|inf", printed(done))]


@pytest.mark.parametrize("command", PROGRAMS)
def test_a_program_prints_what_it_does_under_pytorch(command, opencl, tmp_path):
    pytest.importorskip("torch")
    name, *args = command.split()
    call = [FOLDER / "same_draws.py", tmp_path / "tape", FOLDER / "programs" / name, *args]
    expected = numbers(python(*call))
    assert len(expected) >= 8
    for options in ([], ["--device", "sim:0,sim:1"], ["--device", opencl]):
        assert numbers(run(*options, *call)) == pytest.approx(expected, rel=2e-3), options


@pytest.mark.parametrize(
    "command", ["classifier.py --epochs 12", "recurrent_lm.py", "transformer_lm.py"]
)
def test_a_program_learns_from_our_own_weights_and_one_step_is_saved(command, tmp_path):
    page, (name, *args) = tmp_path / "step.html", command.split()
    said = printed(run("--device", "sim:0", "--record", page, FOLDER / "programs" / name, *args))
    losses = [float(x) for x in re.findall(r"loss (\S+)", said)]
    assert losses[-1] < 0.9 * losses[0]
    assert all(word in drawn_in(page) for word in ("sim:0", ".backward()"))
