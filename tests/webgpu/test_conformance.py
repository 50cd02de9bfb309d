"""The whole kit, a sample of the comparisons with PyTorch, and training.

tests/installs trains the digits.
"""

import copy
import json

import nbformat
import pytest
from nbclient import NotebookClient

import edutensor as et
from edutensor import nn
from edutensor.course.sources import lessons
from edutensor.testing import assert_close, check_device

pytestmark = pytest.mark.slow


def test_the_kit_passes_with_every_case(webgpu):
    report = check_device(webgpu)
    report.assert_passed()
    assert [check.name for check in report.checks if "no room" in check.note] == []


def test_a_call_of_each_op_gives_what_pytorch_gives(webgpu):
    from tests.oracle import comparing
    from tests.oracle.drawing import Drawing
    from tests.oracle.lines import LINES

    for name, line in LINES.items():
        calls = (line(Drawing(f"{name} webgpu {seed}")) for seed in range(100))
        comparing.assert_agree(*next(x for x in calls if "float64" not in repr(x)), webgpu)


def cnn():
    layers = nn.Conv2d(1, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(96, 10)), et.randn(16, 1, 8, 8)


def transformer():
    block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 16), block, nn.Flatten(), nn.Linear(96, 10))
    return model, et.randint(20, (16, 6))


@pytest.mark.parametrize("make", [cnn, transformer])
def test_a_captured_model_trains_as_it_does_eagerly_on_the_cpu(make, webgpu):
    (original, inputs), labels = make(), et.randint(10, (16,))

    def losses(device, compiler):
        model = copy.deepcopy(original).to(device)
        optimizer = et.optim.AdamW(model.parameters(), lr=0.01)

        @compiler
        def step(x, y):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        return [step(inputs.to(device), labels.to(device)).item() for _ in range(6)]

    assert_close(losses(webgpu, et.capture), losses("cpu", lambda f: f), rtol=1e-3, atol=1e-4)


def test_without_opencl_lesson_10_times_the_three_kernels_of_webgpu(webgpu, tmp_path):
    notebook = nbformat.reads(json.dumps(lessons()[9].notebook(solutions=True)), as_version=4)
    notebook.cells.insert(
        0, nbformat.v4.new_code_cell("import sys; sys.modules['pyopencl'] = None")
    )
    NotebookClient(notebook).execute(cwd=tmp_path)
    said = "".join(x.get("text", "") for cell in notebook.cells for x in cell.get("outputs", []))
    assert f"Using {webgpu}" in said and "tuned: your stopwatch says" in said
    assert "✗" not in said and "another machine" not in said
