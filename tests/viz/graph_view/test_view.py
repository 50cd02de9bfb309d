import gc
import random
import re
from contextlib import suppress

import pytest

import edutensor as et
from edutensor import viz
from tests.viz import models, programs
from tests.viz.legibility import assert_legible, hovers, labels

TOYS = [
    programs.diamond,
    programs.two_devices,
    programs.cuts,
    programs.failure,
    programs.neuron_layer,
]


def sentences(view):
    return [view.text(step).splitlines()[0].partition(": ")[2] for step in range(view.steps)]


def step_that_says(view, words):
    return next(step for step, sentence in enumerate(sentences(view)) if words in sentence)


def row(view, step, name):
    return next(line for line in view.text(step).splitlines()[2:] if line.startswith(name + " "))


def marked_code(view, step):
    """The characters of the listing that lie on this step's highlight."""
    scene = view._scene
    aside = [m for m in scene.marks if m.shown.at(step) and m.bounds()[0] < scene.sidebar]
    pens = [
        m.bounds() for m in aside if hasattr(m, "fill") and m.shown.runs == (range(step, step + 1),)
    ]
    text = ""
    for label in (m for m in aside if getattr(m, "mono", False)):
        left, _, right, _ = label.bounds()
        for at, character in enumerate(label.text):
            x = left + (at + 0.5) * (right - left) / len(label.text)
            text += character * any(p[0] < x < p[2] and p[1] < label.y < p[3] for p in pens)
    return text


@pytest.mark.parametrize("program", TOYS)
def test_toys_are_legible_at_every_step(program):
    assert_legible(viz.graph(program()))


def test_the_graph_grows_one_op_a_step_with_the_running_code_marked():
    view = viz.graph(programs.diamond())
    assert [len(view.text(step).splitlines()) - 2 for step in range(4)] == [1, 2, 3, 4]
    assert [marked_code(view, step) for step in (1, 2, 3, 4)] == [
        "x * x",
        "h * h",
        "h * h + h",
        "y.backward()",
    ]


def test_code_is_marked_rightly_on_a_wrapped_line_with_accents():
    größe = et.ones(2)
    with et.record() as rec:
        (größe + größe + größe + größe + größe + größe.exp()).sum()
    view = viz.graph(rec)
    assert marked_code(view, step_that_says(view, "exp takes")) == "größe.exp()"


def test_a_box_has_name_shape_dtype_and_values():
    view = viz.graph(programs.two_devices())
    assert {"w", "(3,) float32", "[0.5, -1, 2]", ".grad [1, 0, 36]"} <= set(labels(view))
    assert any("w: (3,) float32 on cpu" in hover for hover in hovers(view))


def test_a_shared_node_shows_its_running_sum_and_what_it_awaits():
    view = viz.graph(programs.diamond())
    start = step_that_says(view, "back to h.")
    for step, (arrives, says) in enumerate(
        [("1", "grad 1, awaits 2"), ("9", "grad 10, awaits 1"), ("9", "grad 19")], start
    ):
        assert labels(view, step)[-2:] == [arrives, "cpu"]
        assert says in labels(view, step)
    assert "19 × 3 = 57" in sentences(view)[start + 3]
    assert sentences(view)[-1] == "Backward is done, and leaves x.grad = 114."


def test_a_saved_tensor_is_marked_until_the_op_that_needs_it_has_run():
    view = viz.graph(programs.diamond())
    saved = [step for step in range(view.steps) if "saved" in row(view, step + (step == 0), "h")]
    assert saved == list(range(2, step_that_says(view, "completes the sum there: 19")))


def test_a_retained_graph_keeps_its_marks_and_gradients_add_up():
    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        y = x * x
        y.backward(retain_graph=True)
        y.backward(retain_graph=True)
    view = viz.graph(rec)
    assert row(view, -1, "x").endswith(".grad 8, saved")
    assert "adds up" in sentences(view)[-1]


def test_each_device_has_a_lane_and_the_gradient_crosses_back():
    view = viz.graph(programs.two_devices())
    assert {"cpu", "sim:0"} <= set(labels(view, 0))
    assert "from sim:0 to cpu" in sentences(view)[step_that_says(view, "to passes")]


def test_detach_and_no_grad_show_as_cut_edges():
    view = viz.graph(programs.cuts())
    assert {"✂ detach", "✂ no_grad"} <= set(labels(view))
    assert re.findall(r'style=dashed, label="(\w+)"', view.to_dot()) == ["detach", "no_grad"]


def test_after_an_exception_the_failing_op_is_marked_on_the_partial_graph():
    view = viz.graph(programs.failure())
    assert "matmul fails with RuntimeError" in sentences(view)[-1]
    assert {"h", "matmul", "failed"} <= set(labels(view))
    assert marked_code(view, view.steps - 1) == "h @ w"


def test_an_error_in_backward_is_shown_at_its_op():
    x = et.tensor(2.0, requires_grad=True)
    with suppress(RuntimeError), et.record() as rec:
        y = x.exp()
        y.backward()
        y.backward()
    assert "The derivative of exp fails" in sentences(viz.graph(rec))[-1]


def test_an_error_outside_any_op_is_the_last_step():
    with suppress(KeyError), et.record() as rec:
        et.ones(2).exp()
        raise KeyError("oops")
    assert sentences(viz.graph(rec))[-1].startswith("The block stops with KeyError")


def test_recording_backward_alone_still_draws_the_graph():
    x = et.tensor(3.0, requires_grad=True)
    y = (x * x).sin()
    with et.record() as rec:
        y.backward()
    view = viz.graph(rec)
    assert "already has 2 ops" in sentences(view)[0]
    assert view.to_dot().count("->") == 3
    assert_legible(view)


def test_a_backward_that_builds_a_graph_adds_boxes():
    x = et.tensor(3.0, requires_grad=True)
    with et.record() as rec:
        (slope,) = et.autograd.grad(x**3, x, create_graph=True)
        slope.backward()
    view = viz.graph(rec)
    assert "slope" in labels(view)
    assert "x.grad = 18" in sentences(view)[-1]
    assert_legible(view)


def test_a_students_function_shows_up_unaided():
    class Cube(et.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return grad * 3 * ctx.saved_tensors[0] ** 2

    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        Cube.apply(x).backward()
    assert "Cube passes 1 × 12 = 12 back to x." in sentences(viz.graph(rec))


def test_an_empty_recording_says_so():
    with et.record() as rec:
        pass
    view = viz.graph(rec)
    assert view.text() == "Nothing to draw: no op ran in this recording."
    assert_legible(view)


def test_a_recording_without_values_shows_shapes():
    x = et.ones(2, requires_grad=True)
    with et.record(values=False) as rec:
        (x * x).sum().backward()
    assert "mul passes a gradient of shape (2,) back to x" in " ".join(sentences(viz.graph(rec)))


def test_a_long_recording_is_drawn_in_part_and_says_so():
    x = et.tensor(1.0, requires_grad=True)
    with et.record(values=False) as rec:
        exec("x = x + 1\n" * 400, names := {"x": x})  # no loop, which would be folded
        x = names["x"]
        x.backward()
    view = viz.graph(rec)
    assert view.steps < 300
    assert "The picture stops here" in sentences(view)[-1]


def test_a_saved_recording_gives_the_same_view(tmp_path):
    rec = programs.two_devices()
    rec.save(tmp_path / "rec.json")
    assert viz.graph(et.load_recording(tmp_path / "rec.json")).text() == viz.graph(rec).text()


def test_a_view_keeps_no_memory_alive():
    gc.collect()
    before = et.memory_stats("sim:0").allocated
    view = viz.graph(programs.two_devices())
    view.figure()
    assert et.memory_stats("sim:0").allocated == before


def test_dot_has_a_cluster_for_each_device_and_escapes_names():
    dot = viz.graph(programs.two_devices()).to_dot()
    assert re.findall(r'cluster_\d \{\n\s+label="(.+)"', dot) == ["cpu", "sim:0"]
    name = 'a"b\\n<script>&lt;'  # Graphviz reads HTML's entities in any label
    with et.record() as rec:
        type(name, (et.autograd.Function,), {"forward": lambda ctx, x: x + 1}).apply(et.ones(1))
    assert 'a\\"b\\\\n<script>&amp;lt;' in viz.graph(rec).to_dot()


def test_bad_arguments_name_the_fix():
    with pytest.raises(TypeError, match=r"a Tensor.*record\(\)"):
        viz.graph(et.ones(1))
    with pytest.raises(ValueError, match="0, 1, 2"):
        viz.graph(programs.diamond(), depth=-1)


def random_program(seed):
    chance = random.Random(seed)
    shape = chance.choice([(), (3,), (2, 2), (40, 40)])
    pool = [et.randn(shape, requires_grad=True) for _ in range(3)]
    moves = [
        lambda a, b: a * b.to(a.device),
        lambda a, b: a + b.to(a.device),
        lambda a, b: a.to(chance.choice(["cpu", "sim:0", "sim:1"])),
        lambda a, b: a.detach().tanh(),
        lambda a, b: et.stack([a, a, a]).max(0).values,
        lambda a, b: a.clone().mul_(1e30),
    ]
    with et.record() as rec:
        for _ in range(chance.randint(2, 14)):
            a_variable_with_a_very_long_name_indeed_that_fills_a_box = chance.choice(pool[-4:])
            move = chance.choice(moves)
            pool.append(
                move(a_variable_with_a_very_long_name_indeed_that_fills_a_box, chance.choice(pool))
            )
        (pool[-1].cpu() + pool[0]).sum().backward()
    return rec


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_are_legible(seed):
    assert_legible(viz.graph(random_program(seed)))


@pytest.mark.parametrize("step", [models.mlp_step, models.cnn_step, models.transformer_step])
def test_real_models_are_legible_at_every_depth(step):
    rec = step()
    for depth in (None, 0, 2):
        assert_legible(viz.graph(rec, depth))
    assert_legible(viz.graph(rec, primitives=True))


def test_a_layer_is_one_box_that_holds_its_parameters():
    view = viz.graph(models.mlp_step())
    assert {"Linear (0)", "2,080 parameters", " = cross_entropy"} <= set(labels(view))
    assert "0.weight" not in labels(view)
    assert "Linear (0) finds the gradients of 0.weight and 0.bias." in sentences(view)
    assert "step changes 0.weight, 0.bias, 2.weight and 2.bias in place" in sentences(view)[-1]
    assert view._scene.height <= 590


def test_depth_says_how_many_levels_of_modules_open():
    rec = models.transformer_step()
    made_by = [" ".join(labels(viz.graph(rec, depth))) for depth in range(4)]
    levels = [
        "= Transformer",
        "Block (blocks.1)",
        "Attention (blocks.1.attention)",
        "Linear (blocks.1.attention.qkv)",
    ]
    for depth, text in enumerate(made_by):
        assert [name in text for name in levels] == [level == depth for level in range(4)]


def test_primitives_opens_a_function_but_never_the_optimizer():
    shown = labels(viz.graph(models.mlp_step(), primitives=True))
    assert "log_softmax" in shown
    assert "sqrt" not in shown


def test_a_folded_module_marks_its_call():
    view = viz.graph(models.transformer_step(), 1)
    assert marked_code(view, step_that_says(view, "Block (blocks.0) takes")) == "block(x)"


def test_a_function_with_two_results_shows_the_one_that_carries_the_gradient():
    x = et.tensor([4.0, 9.0], requires_grad=True)
    with et.record() as rec:
        best, where = x.max(0)
        (best * where).backward()
    view = viz.graph(rec)
    assert "max takes x, and gives best = 9, and 1 more tensor" in sentences(view)[1]
    assert "best, where" in labels(view)


def test_a_view_follows_a_change_to_its_base():
    with et.record() as rec:
        h = et.ones(3)
        v = h[1:]
        h += 1
        v.sum()
    assert " = same storage" in labels(viz.graph(rec))


def test_moving_a_module_is_one_step_and_no_box():
    model = models.mlp()
    with et.record() as rec:
        model.to("sim:0")
    view = viz.graph(rec)
    assert "Module.to converts 0.weight, 0.bias, 2.weight and 2.bias" in view.text()
    assert_legible(view)


def test_layers_open_only_when_no_other_module_is_left_to_open():
    assert "Embedding (words)" in labels(viz.graph(models.transformer_step(), 3))
    assert "0.weight" in labels(viz.graph(models.mlp_step(), 2))


def test_a_hook_is_not_mistaken_for_the_ops_own_factor():
    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        h = x * 3
        h.register_hook(lambda grad: 10 * grad)
        h.backward()
    told = "mul passes 30 back to x. A hook ran first, and may have changed the gradient."
    assert told in sentences(viz.graph(rec))


def test_a_functions_gradient_reaches_the_input_and_not_its_saved_stand_in():
    class Square(et.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            (saved,) = ctx.saved_tensors
            return grad * 2 * saved

    w = et.tensor(3.0, requires_grad=True)
    with et.record() as rec:
        Square.apply(w).backward()
    assert "Square passes 1 × 6 = 6 back to w" in viz.graph(rec).text(-2)


def test_a_hook_on_a_leaf_is_not_mistaken_for_an_earlier_pass():
    x = et.tensor(3.0, requires_grad=True)
    x.register_hook(lambda grad: 10 * grad)
    with et.record() as rec:
        (x * 2).backward()
    assert sentences(viz.graph(rec))[-1].endswith(
        "x.grad = 20. A hook has changed a gradient on its way into .grad."
    )


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_forgotten_zero_grad_shows_where_there_are_no_numbers(create_graph):
    model = et.nn.Sequential(et.nn.Linear(30, 2))
    with et.record() as rec:
        for _ in range(2):
            model(et.ones(30)).sum().backward(create_graph=create_graph)
    endings = [each for each in sentences(viz.graph(rec)) if each.startswith("Backward is done")]
    assert ["adds up" in each for each in endings] == [False, True]


def test_a_zeroed_grad_is_not_said_to_hold_earlier_passes():
    x = et.tensor(3.0, requires_grad=True)
    (x * 5).backward()
    with et.record() as rec:
        x.grad.zero_()
        (x * 2).backward()
    assert sentences(viz.graph(rec))[-1] == "Backward is done, and leaves x.grad = 2."


@pytest.mark.parametrize("primitives", [False, True])
def test_a_derivatives_graph_grows_from_the_tensors_that_were_saved(primitives):
    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        (slope,) = et.autograd.grad(x**3 * x.exp(), x, create_graph=True)
        slope.backward()
    view = viz.graph(rec, primitives=primitives)
    assert sentences(view)[0] == "The recording starts from x. It requires grad."
    assert "leaf" not in labels(view) and "a leaf" not in " ".join(sentences(view))
    assert "x.grad = 325.1" in sentences(view)[-1]


def test_a_box_awaits_nothing_once_its_derivative_has_run():
    class First(et.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            return a * b

        @staticmethod
        def backward(ctx, grad):
            return grad, None

    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        h = x * 3
        (First.apply(x, h) + h).backward()
    assert row(viz.graph(rec), -1, "h").endswith("grad 1")


def test_gradients_that_leave_a_folded_box_together_are_added_up():
    class Square(et.nn.Module):
        def forward(self, t):
            return t * t + t

    x = et.tensor(2.0, requires_grad=True)
    with et.record() as rec:
        Square()(x).backward()
    assert "passes 3 gradients back to x. Their sum is 5." in sentences(viz.graph(rec, 0))[-2]


def test_conversions_and_promoted_operands_are_told_in_full():
    n = et.arange(3)
    with et.record() as rec:
        x = n * 0.5
        x.half()
        x.to("sim:0", et.float16)
    told = " ".join(sentences(viz.graph(rec)))
    assert "mul takes n and 0.5, and gives x" in told
    assert "to casts x from float32 to float16, and gives [0, 0.5, 1]" in told
    assert "to copies x from cpu to sim:0, as float16" in told


def test_a_sparse_tensor_that_moves_is_one_box():
    sparse = et.eye(2).to_sparse()
    with et.record() as rec:
        moved = sparse.to("sim:0")
        moved.to_dense()
    view = viz.graph(rec)
    assert row(view, -1, "moved").split()[1:3] == ["to", "sim:0"]
    assert not any("moved" in sentence for sentence in sentences(view)[:-1])
    assert_legible(view)


def test_nameless_tensors_are_counted():
    pair = et.ones(2), et.ones(2)
    with et.record() as rec:
        pair[0] + pair[1]
    assert sentences(viz.graph(rec))[0] == "The recording starts from 2 constants."


def test_a_parameter_made_while_recording_has_one_box():
    with et.record() as recording:
        w = et.nn.Parameter(et.ones(2))
        (w * 3).sum().backward()
    view = viz.graph(recording)
    assert sentences(view)[0].endswith("makes w = [1, 1] on cpu. It is a leaf that requires grad.")
    assert "constant" not in view.text(-1)
