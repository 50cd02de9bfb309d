"""WebGPU inside the built site, on the software adapter of headless Chromium."""

import pytest

from edutensor.cli import main
from edutensor.course.sources import lessons

pytestmark = pytest.mark.slow

WHAT_IF = """import edutensor as et
def run(device):
    with et.record() as recording:
        x = et.ones(8, 8).to(device)
        assert (x @ x).sum().item() == 512
    return et.viz.timeline(recording)
et.viz.what_if(run, device=["sim:0", "webgpu"])"""

WITHOUT_JSPI = """from unittest.mock import patch
import edutensor_webgpu
with patch("edutensor_webgpu.tab.can_run_sync", lambda: False):
    try:
        edutensor_webgpu.make_backends()
    except RuntimeError as error:
        print(error)"""

TRAINING = """import edutensor as et
from edutensor import nn
def losses(device, compiler):
    et.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)).to(device)
    optimizer = et.optim.Adam(model.parameters(), lr=0.01)
    @compiler
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss
    batches = zip(*(x[:1408].split(64) for x in et.datasets.digits(train=True)))
    return [step(x.to(device), y.to(device)).item() for x, y in batches]
expected = losses("cpu", lambda f: f)
for compiler in (lambda f: f, et.capture):
    et.testing.assert_close(losses("webgpu", compiler), expected, rtol=1e-3, atol=1e-4)
print(expected[-1] < expected[0] / 2)"""

FAULTS = """import edutensor as et, edutensor_webgpu
from edutensor_webgpu import elementwise
from unittest.mock import patch
def fault(work):
    try:
        work()
    except RuntimeError as error:
        print(type(error).__name__, "oops" in str(error))
own = et.register_device("own", edutensor_webgpu.make_backends()[0])
x = et.ones(3, 5, 7, device=own)
fault(lambda: et.empty(2**28 + 2**27, device=own))
with patch.object(elementwise, "compute_text", lambda *_: "fn compute(i: u32) { oops(); }"):
    fault(x.cos)
print(x.sum().item())
own.backend.queue.driver.inner.device.destroy()
fault(x.tolist)
fault(x.exp)
print(et.ones(3, device="webgpu").sum().item())"""


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    from tests.browser.lab import launch
    from tests.browser.site import visit

    site = tmp_path_factory.mktemp("host") / "course"
    assert main(["site", str(site), "--only", "6"]) == 0
    with launch(flags=["--enable-unsafe-webgpu"]) as browser, visit(browser, site) as student:
        student.open_lesson(1)
        student.wait_for_the_kernel()
        yield student


def said(student, *sources):
    student.replace_cells(["%reset -f", *sources])
    outputs = [output for cell in student.run_all() for output in cell["outputs"]]
    assert [x["traceback"][-3:] for x in outputs if x["output_type"] == "error"] == []
    return "".join("".join(x.get("text", "")) for x in outputs)


def test_a_what_if_button_opens_the_device_and_shows_its_lane(student, expect):
    said(student, WHAT_IF)
    student.page.get_by_role("button", name="webgpu", exact=True).click()
    frame = student.page.frame_locator("iframe").first.locator("#frame")
    expect(frame).to_contain_text("matmul_tiled", timeout=90_000)
    expect(frame).to_contain_text("webgpu:0")
    assert student.outside == []


def test_the_quick_kit_passes(student):
    check = "edutensor.testing.check_device('webgpu', quick=True).assert_passed()"
    said(student, f"import edutensor.testing; {check}")


def test_training_follows_the_cpu_eagerly_and_captured(student):
    assert said(student, TRAINING) == "True\n"


@pytest.mark.parametrize(
    ("number", "words"), [(6, "Using webgpu:0"), (10, "tuned: your stopwatch says")]
)
def test_a_lesson_uses_the_device(student, number, words):
    cells = lessons()[number - 1].notebook(solutions=True)["cells"]
    text = said(student, *("".join(x["source"]) for x in cells if x["cell_type"] == "code"))
    assert words in text and "✗" not in text


def test_faults_are_exceptions_and_python_lives_on(student):
    assert said(student, FAULTS).splitlines() == [
        "OutOfMemoryError False",
        "ShaderError True",
        "105.0",
        "DeviceLostError False",
        "DeviceLostError False",
        "3.0",
    ]


def test_a_wrong_kernel_fails_the_self_test(student):
    source = """import edutensor as et, edutensor_webgpu
from unittest.mock import patch
with patch.object(edutensor_webgpu.WebGPUKernels, "reduce", lambda *_: None):
    try:
        et.register_device("wrong", edutensor_webgpu.make_backends()[0])
    except RuntimeError as error:
        print(error)"""
    assert "(self-test). Its sum gave nan" in said(student, source)


def test_a_browser_without_jspi_is_told_so_in_one_sentence(student):
    expected = "This browser lacks JSPI, which Python needs in order to wait for a GPU.\n"
    assert said(student, WITHOUT_JSPI) == expected
