"""`edutensor run` behaves as `python` does, with `torch` standing for edutensor."""

import textwrap

import pytest

from tests.compat.running import printed, python, run
from tests.viz.pages import drawn_in


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "train.py").write_text(textwrap.dedent(text), "utf-8")
        return tmp_path / "train.py"

    return write


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "sys.exit(3)",
        "sys.exit('no data')",
        "helper.fail()",
        "def f(:",
        "raise OSError from KeyError()",
    ],
)
def test_arguments_main_status_and_tracebacks_are_pythons(script, tmp_path, ending):
    (tmp_path / "helper.py").write_text("def fail():\n    1 / 0\n")
    path = script(f"""
        import pickle, sys, __main__, helper
        class Mine: pass
        print(sys.argv, __name__, __file__, pickle.loads(pickle.dumps(Mine)) is __main__.Mine)
        {ending}
    """)
    args = [path.relative_to(tmp_path.parent), "--device", "x y", "--help", "--", "-h"]
    ours, theirs = run(*args, cwd=tmp_path.parent), python(*args, cwd=tmp_path.parent)
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        theirs.returncode,
        theirs.stdout,
        theirs.stderr,
    )


def test_pytorchs_import_paths_give_our_very_objects(script):
    path = script("""
        import torch, torch.nn.functional, torch.cuda.amp, torch.backends.cudnn
        import edutensor as et
        from torch.utils.data.dataloader import DataLoader
        from torch.utils.data.sampler import SubsetRandomSampler
        from torch.nn.parameter import Parameter
        from torch.nn.parallel import DataParallel
        from torch.nn.modules.rnn import LSTM
        from torch.nn.modules.container import ModuleList
        from torch.nn.utils.rnn import pad_sequence
        from torch.optim.lr_scheduler import _LRScheduler
        from torch.optim.optimizer import Optimizer
        from torch.distributions.categorical import Categorical
        from torch.autograd.function import Function
        assert torch is et and torch.nn.functional is et.nn.functional
        assert (DataLoader, LSTM) == (et.utils.data.DataLoader, et.nn.LSTM)
        assert et.nn.__spec__.name == "edutensor.nn"
        print(torch.Tensor([1, 2]), torch.Tensor(3).shape[0], torch.LongTensor([1.5]))
    """)
    assert printed(run(path)) == "tensor([1., 2.]) 3 tensor([1])\n"


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ("torch.onnx.export(1)", "torch.onnx.export"),
        ("dist.init_process_group('nccl')", "torch.distributed.init_process_group"),
        ("class Mine(DDP): pass", "DistributedDataParallel"),
    ],
)
def test_a_part_that_we_lack_imports_and_names_itself_when_used(script, use, name):
    done = run(
        script(f"""
        import torch.onnx, torch.distributed as dist, torch.multiprocessing
        from torch.nn.parallel import DistributedDataParallel as DDP
        from torch.utils.data.distributed import DistributedSampler
        print(dist.is_available())
        {use}
    """)
    )
    assert (done.returncode, done.stdout) == (1, "False\n")
    assert name in done.stderr.splitlines()[-1]


def test_a_module_that_pytorch_lacks_too_does_not_import(script):
    assert "ModuleNotFoundError" in run(script("import torch.nn.funtional")).stderr


def test_install_refuses_once_pytorch_is_there():
    pytest.importorskip("torch")
    assert (
        "Restart the kernel"
        in python("-c", "import torch, edutensor; edutensor.compat.install()").stderr
    )


def test_a_cuda_program_meets_its_device_errors_on_sim(script):
    path = script("import torch\ntorch.nn.Linear(2, 2).cuda()(torch.ones(2))")
    assert all(
        name in run("--device", "sim:0", path).stderr.split("Error: ")[-1]
        for name in ("sim:0", "cpu")
    )


def test_a_0_d_host_tensor_is_an_operand_anywhere_as_on_cuda(script):
    path = script("""
        import torch
        s, x = torch.tensor(2.0, requires_grad=True), torch.ones(2, device="cuda")
        with torch.record() as recording:
            y = torch.where(x > s - 5, s * x, s) + (x.long() - s) + s / x.sum()
            y += s
            y[0] = s
            y[torch.tensor([1])] *= s
            y.sum().backward()
        torch.viz.tabs(recording).save(__file__ + ".html")
        print(y.tolist(), s.grad, x.fill_(torch.tensor(3)).tolist())
    """)
    assert printed(run("--device", "sim:0", path)) == "[2.0, 8.0] tensor(8.) [3.0, 3.0]\n"


STEPS = """
    import torch
    w = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([w], 0.1)
    for op in [torch.exp, torch.tanh, torch.sin][:{count}]:
        op(w).sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_second_step_is_the_one_recorded(script, tmp_path, by_hand):
    lines = STEPS.format(count=3).splitlines()
    printed(
        run(
            "--record",
            tmp_path / "a.html",
            script("\n".join(x for x in lines if not (by_hand and "optimizer" in x))),
        )
    )
    page = drawn_in(tmp_path / "a.html")
    assert [f"{name}(w)" in page for name in ("exp", "tanh", "sin")] == [
        False,
        True,
        False,
    ]


LOOPS = """
    import torch
    a, b, c = (torch.ones(2, requires_grad=True) for _ in range(3))
    first, second, third = (torch.optim.SGD([w], 0.1) for w in (a, b, c))
    for op in [torch.exp, torch.tanh]:
        op(a).sum().backward()
        first.step()
    for op in [torch.sin, torch.cos, torch.atan]:
        op(b).sum().backward()
        second.step()
        op(c).sum().backward()
        third.step()
"""


@pytest.mark.parametrize(
    ("step", "shown"), [(1, ["exp(a)"]), (3, ["sin(b)", "sin(c)"]), (4, ["cos(b)", "cos(c)"])]
)
def test_a_step_of_any_loop_can_be_chosen(script, tmp_path, step, shown):
    printed(run("--record", tmp_path / "a.html", "--step", str(step), script(LOOPS)))
    page = drawn_in(tmp_path / "a.html")
    calls = [f"{op}({w})" for op in ("exp", "tanh", "sin", "cos", "atan") for w in "abc"]
    assert [call for call in calls if call in page] == shown


def test_a_last_step_is_saved_although_other_optimizers_never_had_a_turn(script, tmp_path):
    program = LOOPS.partition("    for op in [torch.sin")[0].replace(", torch.tanh", "")
    printed(run("--record", tmp_path / "a.html", "--step", "1", script(program)))
    assert "exp(a)" in drawn_in(tmp_path / "a.html")


def test_it_says_when_there_was_no_second_step(script, tmp_path):
    done = run("--record", tmp_path / "a.html", script(STEPS.format(count=1)))
    assert "was not written: the program ended after 1 training step" in done.stderr
    assert not (tmp_path / "a.html").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["nowhere.py"], "nowhere.py"),
        (["--device", "simm"], "Did you mean 'sim"),
        (["--record", "train.py"], ".html"),
        (["--step", "3"], "Give --record PAGE too"),
        (["--record", "a.html", "--step", "0"], "from 1"),
    ],
)
def test_a_bad_command_says_why_and_runs_nothing(script, tmp_path, options, cause):
    done = run(*options, script("print('ran')"), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
