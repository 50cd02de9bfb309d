import atexit
import builtins

import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import edutensor as et
from edutensor.viz.notebook import register


@pytest.fixture
def shell(tmp_path, monkeypatch):
    for name in ("__IPYTHON__", "display", "get_ipython"):  # A shell leaves these among builtins.
        monkeypatch.setattr(builtins, name, None, raising=False)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(
        config=config, ipython_dir=str(tmp_path), user_module=type(et)("cell")
    )
    register()
    shell.user_ns.update(et=et, x=et.tensor(3.0, requires_grad=True))
    yield shell
    atexit.unregister(shell.atexit_operations)
    InteractiveShell.clear_instance()


def shown(output):
    return [each.data["text/plain"] for each in output.outputs]


def test_a_cell_is_recorded_with_its_names_and_its_own_line_numbers(shell):
    with capture_output() as output:
        shell.run_cell_magic("edutensor", "rec", "\n# square it\ny = x * x\n")
    assert "Line 4: mul takes x twice, and gives y = 9" in shown(output)[0]
    assert shell.user_ns["y"].item() == 9
    assert shell.user_ns["rec"].events[0].source.text == "y = x * x"
    assert not {"_recording_", "_result_"} & set(shell.user_ns)


def test_the_last_expression_is_shown_above_the_views(shell):
    with capture_output() as output:
        shell.run_cell_magic("edutensor", "", "(x + 1).item()\n")
    value, views = shown(output)
    assert value == "4.0"
    assert "add" in views


def test_an_error_is_raised_after_the_partial_graph_is_shown(shell):
    with capture_output() as output, pytest.raises(RuntimeError, match="cannot be multiplied"):
        shell.run_cell_magic("edutensor", "", "et.ones(2, 3) @ et.ones(2, 3)\n")
    assert "matmul fails" in shown(output)[0]


def test_anything_but_a_name_is_refused(shell):
    with pytest.raises(UsageError, match="at most a name"):
        shell.run_cell_magic("edutensor", "--fast", "x\n")
