"""Which events a program gives, and what each says."""

import linecache
from contextlib import suppress

import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from edutensor.utils.checkpoint import checkpoint
from tests.recording import programs


def of_kind(rec, kind):
    return [event for event in rec.events if event.kind == kind]


def names(rec, kind="op"):
    return [event.name for event in of_kind(rec, kind)]


def marked(event):
    source = event.source
    return linecache.getline(__file__, source.line)[source.column : source.end_column]


def test_an_expression_gives_its_ops_and_their_derivatives(device):
    a = et.tensor([1.0, 2.0], device=device, requires_grad=True)
    b = et.tensor([3.0, 4.0], device=device)
    with et.record() as rec:
        (a * b).sum().backward()
    assert names(rec) == ["mul", "sum"]
    assert names(rec, "grad") == ["sum", "mul"]
    assert {event.device for event in rec.events} == {str(device)}
    assert [event.kind for event in rec.events[:3]] == ["op", "alloc", "kernel"]
    assert [event.parent for event in rec.events[:3]] == [None, 0, 0]
    assert [rec.events[grad.forward].name for grad in of_kind(rec, "grad")] == ["sum", "mul"]
    mul = rec.events[0]
    tensors = [rec.log.tensors[number] for number in mul.inputs + mul.outputs]
    assert [(t.name, t.values) for t in tensors] == [("a", (1, 2)), ("b", (3, 4)), ("", (3, 8))]
    assert (mul.nbytes, mul.tracked) == (8, True)


def test_a_source_marks_the_sub_expression_in_characters():
    größe = et.ones(2)
    with et.record() as rec:
        (größe * größe).exp() + 1
    expected = ["größe * größe", "(größe * größe).exp()", "(größe * größe).exp() + 1"]
    assert list(map(marked, of_kind(rec, "op"))) == expected
    assert {event.source.file for event in rec.events} == {"test_events.py"}
    assert rec.events[0].source.text == expected[-1]
    assert str(rec.events[0].source) == f"line {rec.events[0].source.line} of test_events.py"


def test_a_notebook_cell_gives_lines_text_and_names():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell("import edutensor as et\nx = et.ones(2)").raise_error()
    shell.run_cell("with et.record() as rec:\n    y = x + 1\n    z = y * 2").raise_error()
    rec = shell.user_ns["rec"]
    ops = of_kind(rec, "op")
    assert [(str(e.source), e.source.text) for e in ops] == [
        ("line 2", "y = x + 1"),
        ("line 3", "z = y * 2"),
    ]
    assert [rec.log.tensors[e.outputs[0]].name for e in ops] == ["y", "z"]
    assert rec.log.listings[0].lines[1] == "    y = x + 1"


def test_a_copy_is_only_ever_a_transfer(accelerator):
    x = et.ones(2, 3)
    with et.record() as rec:
        x.clone()
        there = x.to(accelerator)
        there.T.cpu()
    copies = [(e.name, e.origin, e.device, e.nbytes, e.cause) for e in of_kind(rec, "copy")]
    place = str(accelerator)
    assert copies == [("upload", "cpu", place, 24, "to"), ("download", place, "cpu", 24, "to")]
    assert [e.cause for e in of_kind(rec, "kernel")] == ["clone", "to"]
    assert [(e.device, e.cause) for e in of_kind(rec, "sync")] == [(place, "to")]
    assert [x.name for x in of_kind(rec, "copy")[0].activities if x.kind == "run"] == ["upload"]


def test_a_transfer_between_accelerators_has_work_on_each():
    x = et.ones(4, device="sim:0")
    with et.record() as rec:
        x.to("sim:1")
    (copy,) = of_kind(rec, "copy")
    work = [(x.name, x.device) for x in copy.activities if x.kind == "run"]
    assert work == [("download", "sim:0"), ("upload", "sim:1")]


def test_ops_inside_an_op_leave_only_their_kernels():
    class Cube(et.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * 3 * ctx.saved_tensors[0] ** 2

    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        Cube.apply(x).backward()
    assert names(rec) == names(rec, "grad") == ["Cube"]
    assert [marked(e) for e in of_kind(rec, "kernel")[:2]] == ["x * x", "x * x * x"]
    assert rec.log.tensors[rec.log.saved[0].tensor].name == "x"


def test_a_derivative_that_builds_a_graph_has_ops():
    x = et.tensor(2.0, requires_grad=True)
    y = x.exp()
    with et.record() as rec:
        et.autograd.grad(y, x, create_graph=True)
    (mul,) = of_kind(rec, "op")
    assert rec.events[mul.parent].kind == "grad"
    assert rec.events[mul.parent].forward is None


def test_contributions_carry_the_running_sum_and_the_number_awaited():
    x = et.tensor(3.0, requires_grad=True)
    with et.record() as rec:
        h = x * x
        (h * h + h).backward()
    tensors = rec.log.tensors
    sent = [
        (tensors[c.target].name, *tensors[c.gradient].values, *tensors[c.total].values, c.awaited)
        for event in rec.events
        for c in event.contributions
    ]
    assert sent[1:] == [
        ("h", 1, 1, 2),
        ("h", 9, 10, 1),
        ("h", 9, 19, 0),
        ("x", 57, 57, 1),
        ("x", 57, 114, 0),
    ]
    ((owner, gradient),) = rec.log.passes[0].stored
    assert (tensors[owner].name, tensors[gradient].values) == ("x", (114,))


def test_saved_values_are_released_by_backward_or_with_their_graph():
    x = et.tensor([1.0], requires_grad=True)
    with et.record() as rec:
        kept, dropped, used = x.exp(), x.tanh(), x.sigmoid()
        del dropped
        used.backward()
    released = {rec.events[s.op].name: s.released for s in rec.log.saved}
    assert released["exp"] is None and kept.grad_fn.saved
    assert released["tanh"] <= rec.log.passes[0].start < released["sigmoid"]


def test_a_checkpoint_saves_its_input_and_later_what_it_recomputes():
    x = et.ones(100, requires_grad=True)
    with et.record() as rec:
        checkpoint(lambda t: t.exp().tanh(), x).sum().backward()
    first, *later = rec.log.saved
    assert rec.log.storages[first.storage].name == "x"
    assert {rec.events[saved.op].name for saved in later} == {"recompute"}
    assert all(saved.released is not None for saved in rec.log.saved)


def test_cuts_name_their_reason():
    x = et.ones(2, requires_grad=True)
    with et.record() as rec:
        x.detach() * 2
        x.argmax()
        with et.no_grad():
            x + 1
            x -= 1
    cuts = [(event.name, event.cut) for event in of_kind(rec, "op")]
    assert cuts[:2] == [("detach", "detach"), ("mul", "")]
    assert ("argmax", "argmax") in cuts
    assert cuts[-2:] == [("add", "no_grad"), ("sub_", "no_grad")]


def test_a_change_in_place_is_a_new_state_of_the_same_tensor():
    x = et.zeros(2)
    with et.record() as rec:
        x[0] = 5
    before, after = (rec.log.tensors[n] for n in rec.events[0].inputs + rec.events[0].outputs)
    assert (before.values, after.values, after.name) == ((0, 0), (5, 0), "x")
    assert rec.log.tensors[after.previous] == before
    assert (after.storage, after.version) == (before.storage, 1)


def test_values_follow_strides(device):
    x = et.arange(12, device=device).reshape(3, 4)
    with et.record() as rec:
        x[::-1, 1::2]
    view = rec.log.tensors[of_kind(rec, "op")[-1].outputs[0]]
    assert (view.values, view.strides) == ((9, 11, 5, 7, 1, 3), (-4, 2))


def test_the_leftovers_in_unfilled_memory_are_not_kept():
    with et.record() as rec:
        et.empty_like(et.empty(3)).fill_(2)
    assert [tensor.values for tensor in rec.log.tensors] == [None, None, (2, 2, 2)]


def test_without_values_nothing_is_read():
    rec = programs.training(values=False)
    assert not any(tensor.values for tensor in rec.log.tensors)
    assert not any(event.sample or event.checksum for event in rec.events)


def test_modules_and_composites_enclose_their_ops():
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3)), nn.ReLU())
    x, labels = et.ones(1, 2), et.tensor([0])
    with et.record() as rec:
        for _ in range(2):
            nn.functional.cross_entropy(model(x), labels)
    log, ops = rec.log, of_kind(rec, "op")
    around = [[log.calls[n].path or log.calls[n].name for n in log.calls_around(e)] for e in ops]
    assert (around[0], around[-1]) == (["Sequential", "0", "0.0"], ["cross_entropy"])
    assert [call.name for call in log.calls].count("cross_entropy") == 2
    assert log.calls[0].source.text.startswith("nn.functional")
    assert {(s.name, s.role) for s in log.storages} >= {("0.0.weight", "parameter")}


def test_models_are_told_apart_by_object():
    def make():
        return et.nn.Sequential(et.nn.Linear(2, 2))

    def paths(run):
        with et.record() as rec:
            run(et.ones(2))
        used = (rec.log.tensors[n] for event in rec.events for n in event.inputs)
        weights = [x.name for x in used if x.name.endswith("weight")]
        assert weights == [f"{x.path}.weight" for x in rec.log.calls if x.name == "Linear"]
        return [name.removesuffix(".weight") for name in weights]

    left, right, unnamed = make(), make(), [make(), make()]
    assert paths(lambda x: left(x)) == ["0"]
    assert paths(lambda x: left[:1](x)) == ["0"]
    assert paths(lambda x: left(right(x))) == ["right.0", "left.0"]
    assert paths(lambda x: unnamed[0](unnamed[1](x))) == ["Sequential.0", "Sequential#2.0"]
    assert paths(lambda x: et.nn.ModuleDict({"a": left})["a"](x)) == ["0"]


def test_a_file_that_is_loaded_again_is_quoted_anew(tmp_path):
    def loaded(op):
        (path := tmp_path / "edited.py").write_text(f"def f(x):\n    return x.{op}()\n")
        exec(compile(path.read_text(), path, "exec"), names := {})
        return names["f"]

    def quoted(rec):
        return [e.source.text for e in rec.events if e.kind == "op"]

    x, old = et.ones(1), loaded("exp")
    with et.record() as first:
        old(x)
    new = loaded("sigmoid")
    with et.record() as second:
        new(x), old(x)
    assert quoted(first) == ["return x.exp()"]
    assert quoted(second) == ["return x.sigmoid()", "return x.exp()"]
    with pytest.raises(RuntimeError, match=r"return x\.detach\(\)"):
        loaded("detach")(et.ones(1, requires_grad=True)).backward()


def test_a_module_with_a_mistake_runs_as_it_does_unrecorded():
    class Mistaken(et.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.hidden = et.nn.Linear(2, 2), [et.nn.Linear(2, 2)]

        def forward(self, x):
            return self.hidden[0](self.first(x))

        def named_parameters(self):
            raise NotImplementedError

    model = Mistaken()
    with et.record() as rec:
        out = model(et.ones(2))
    assert out.tolist() == model(et.ones(2)).tolist()
    assert "first.weight" in [tensor.name for tensor in rec.log.tensors]


@pytest.mark.parametrize(
    ("keep", "names"),
    [
        (lambda w: {w: et.zeros(2)}, ["w.state"]),
        (lambda w: {w: (et.zeros(2), 7, et.ones(2))}, ["w.0", "w.2"]),
        (lambda w: {w: {"speed": et.zeros(2), "steps": 3}}, ["w.speed"]),
        (lambda w: {w: 3}, []),
        (lambda w: [et.zeros(2)], []),
        (lambda w: None, []),
    ],
)
def test_a_students_optimizer_may_keep_its_state_in_any_way(keep, names):
    w = et.ones(2, requires_grad=True)
    optimizer = et.optim.Optimizer([w], {})
    with et.record() as rec:
        optimizer.state = keep(w)
    assert [x.name for x in rec.log.tensors if x.role == "optimizer state"] == names


def test_a_subclass_of_tensor_may_have_fields_of_its_own():
    class Labelled(et.Tensor):
        def __new__(cls, data, label):
            this = super().__new__(cls, data)
            this.label = label
            return this

    with et.record() as rec:
        x = Labelled([1.0], "one")
        y = x * 2
    assert y.tolist() == [2]
    assert [e.name for e in rec.events if e.kind == "op"] == ["tensor", "mul", "alias"]


def test_a_module_that_is_built_while_recording_gets_its_names():
    class Net(nn.Module):
        def __init__(net):
            net.scale = et.ones(1).item()
            super().__init__()
            net.first, net.second = nn.Linear(1, 1), nn.Linear(1, 1)

        def forward(net, x):
            return net.second(net.first(x))

    with et.record() as rec:
        Net()(et.ones(1))
    roles = {storage.name: storage.role for storage in rec.log.storages}
    assert roles["second.weight"] == "parameter"


def test_the_argument_of_a_forward_names_nothing():
    class Twice(nn.Module):
        def forward(self, x):
            doubled = x * 2
            return doubled + 1

    images = et.ones(1)
    with et.record() as rec:
        nn.Sequential(Twice(), Twice())(images)
    inputs = [rec.log.tensors[event.inputs[0]].name for event in of_kind(rec, "op")]
    assert inputs == ["images", "doubled", "", "doubled"]


def test_storages_have_roles():
    roles = {storage.name: storage.role for storage in programs.training().log.storages}
    assert roles["0.weight"] == "parameter"
    assert roles["2.bias.grad"] == "gradient"
    assert roles["0.weight.exp_avg"] == "optimizer state"


def test_module_to_lists_each_tensor():
    moves = programs.moving().log.moves
    steps = [(move.path, move.role) for move in moves]
    assert steps[:2] == [("0.weight", "parameter"), ("0.weight.grad", "gradient")]
    assert steps[-1] == ("count", "buffer")
    assert {(move.before.device, move.after.device) for move in moves} == {("cpu", "sim:0")}


def test_a_failing_op_is_marked():
    a, b = et.ones(2), et.ones(3)
    with pytest.raises(RuntimeError), et.record() as rec:
        a.exp() + b
    assert [(e.name, bool(e.error)) for e in of_kind(rec, "op")] == [("exp", False), ("add", True)]
    assert "It ended with RuntimeError" in rec.summary()


def test_an_error_in_argument_checks_becomes_a_failing_op():
    x = et.ones(2, 3)
    with pytest.raises(IndexError), et.record() as rec:
        x.sum(dim=5)
    (failed,) = rec.events
    assert (failed.name, marked(failed)) == ("sum", "x.sum(dim=5)")
    assert failed.error.startswith("IndexError")
    assert [rec.log.tensors[n].name for n in failed.inputs] == ["x"]


def test_an_error_in_a_layer_lies_in_that_layer():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(4, 1))
    with pytest.raises(RuntimeError), et.record() as rec:
        model(et.ones(1, 2))
    (failed,) = (event for event in rec.events if event.error)
    assert rec.log.calls[failed.call].path == "1"
    assert failed.name == "Linear"


def test_a_derivative_says_that_a_hook_came_first():
    h = et.tensor(2.0, requires_grad=True) * 3
    h.register_hook(lambda gradient: gradient * 10)
    with et.record() as rec:
        h.exp().backward()
    assert [(e.name, e.cause) for e in of_kind(rec, "grad")] == [("exp", ""), ("mul", "hook")]
    assert names(rec) == ["exp"]


def test_an_error_of_the_programs_own_adds_no_op():
    with pytest.raises(ZeroDivisionError), et.record() as rec:
        et.ones(1).item() / 0
    assert not any(event.error for event in rec.events)
    assert rec.log.error.startswith("ZeroDivisionError")


def test_a_refusal_has_the_address_map():
    rec = programs.fragmenting()
    (refusal,) = rec.log.refusals
    assert (refusal.nbytes, refusal.capacity) == (1536, 4096)
    assert [state for _, _, state in refusal.regions] == ["used", "free", "used", "free"]
    assert [e.nbytes for e in of_kind(rec, "alloc")] == [1024] * 3


@pytest.mark.parametrize(
    ("values", "source", "target", "counts"),
    [
        ([0.1, 7e4, 1e-9, 1.0, np.nan, np.inf], "float32", "float16", (6, 1, 1, 1)),
        ([16777217, 2**62 + 1, 3], "int64", "float32", (3, 2, 0, 0)),
        ([300, -1, 255], "int64", "uint8", (3, 0, 2, 0)),
        ([1.5, -0.5, 2.0], "float32", "int32", (3, 1, 0, 1)),
        ([0.5] * 5000, "float32", "float16", (1024, 0, 0, 0)),
    ],
)
def test_a_cast_counts_what_it_lost(device, values, source, target, counts):
    x = et.tensor(values, dtype=source, device=device)
    with et.record() as rec:
        x.to(target)
    (cast,) = of_kind(rec, "cast")
    sample = cast.sample
    assert (sample.examined, sample.rounded, sample.overflowed, sample.vanished) == counts
    assert cast.name == f"{source} to {target}"


def test_imported_memory_is_neither_allocated_nor_freed():
    with et.record() as rec:
        et.from_numpy(np.ones(3))
    assert [event.name for event in rec.events] == ["from_numpy"]
    (storage,) = rec.log.storages
    assert storage.imported and storage.died == 1


def test_a_sparse_tensor_has_parts():
    x = et.eye(3)
    with et.record() as rec:
        x.to_sparse() @ x
    sparse = rec.log.tensors[rec.events[0].outputs[0]]
    assert (sparse.layout, [name for name, _ in sparse.parts]) == (
        "sparse_coo",
        ["indices", "values"],
    )
    assert rec.events[0].nbytes == 2 * 3 * 8 + 3 * 4


def test_an_older_storage_is_listed_when_it_is_freed():
    old = et.ones(5, device="sim:0")
    with et.record() as rec:
        del old
    (free,) = rec.events
    assert (free.kind, free.name, free.nbytes) == ("free", "old", 20)
    assert rec.log.storages[free.storage].born is None


def test_memory_figures_agree_with_memory_stats(device):
    et.reset_peak_memory_stats(device)
    with et.record() as rec:
        x = et.ones(300, device=device).exp().sum()
    stats, events = et.memory_stats(device), [e for e in rec.events if e.storage is not None]
    assert (events[-1].allocated, events[-1].reserved) == (stats.allocated, stats.reserved)
    assert max(event.allocated for event in events) == stats.peak
    assert x.device is device


def test_a_caught_error_leaves_later_ops_visible():
    x = et.ones(2)
    with et.record() as rec:
        with suppress(RuntimeError):
            x + et.ones(3)
        x.exp()
    assert (names(rec)[-1], of_kind(rec, "op")[-1].parent, rec.log.error) == ("exp", None, "")
