"""What a PyTorch program overrides is called, or is refused where PyTorch would call it.

Each program takes the library, and must give the same in both.
"""

import copy
import functools
import io
import itertools
from operator import attrgetter

import pytest

import edutensor as et
from tests.nn.pytorch import assert_same, floats, torch, values

PROGRAMS = []
program = PROGRAMS.append


def ramp(t, *shape):
    return t.tensor(floats(*shape))


def filled(t, module):
    with t.no_grad():
        for parameter in module.parameters():
            parameter.copy_(ramp(t, *parameter.shape) / 2)
    return module


def derived(base, **methods):
    return type(f"My{base.__name__}", (base,), methods)


@program
def transformer_blocks(t):
    x, results = ramp(t, 3, 2, 4), []
    hidden = t.ones(3, 3).triu(1).bool()
    blocks = {
        "_sa_block": lambda self, x, mask, padding, is_causal=False: x * mask.float().exp().sum(),
        "_ff_block": lambda self, x: x * 3,
        "_mha_block": lambda self, x, mem, *masks: mem.sin(),
    }
    for first in (False, True):
        for name, block in blocks.items():
            for base, inputs in (
                (t.nn.TransformerEncoderLayer, [x]),
                (t.nn.TransformerDecoderLayer, [x, -x]),
            ):
                layer = derived(base, **{name: block})(4, 2, 8, 0.0, norm_first=first)
                results.append(filled(t, layer)(*inputs, hidden))
    return results


@program
def a_stack_tells_its_own_layers_that_a_mask_is_causal(t):
    def forward(self, src, src_mask=None, src_key_padding_mask=None, is_causal=False):
        return src * is_causal

    layer = derived(t.nn.TransformerEncoderLayer, forward=forward)(4, 2, 8)
    stack, hidden = t.nn.TransformerEncoder(layer, 1, None, False), t.ones(3, 3).triu(1).bool()
    return [stack(ramp(t, 3, 2, 4), mask) for mask in (None, hidden, hidden.T)]


@program
def attention_reads_the_weights_of_its_projection_and_does_not_call_it(t):
    layer, x = filled(t, t.nn.MultiheadAttention(4, 2)), ramp(t, 3, 2, 4)
    layer.out_proj.register_forward_hook(lambda module, args, out: out * 0)
    return layer(x, x, x), type(layer.out_proj) is t.nn.Linear


@program
def convolutions(t):
    results = []
    for base, x in ((t.nn.Conv1d, ramp(t, 2, 2, 5)), (t.nn.Conv2d, ramp(t, 2, 2, 5, 5))):

        class Centred(base):
            def _conv_forward(self, input, weight, bias):
                return super()._conv_forward(input, weight - weight.mean(), None)

        results.append(filled(t, Centred(2, 3, 3, padding=1, padding_mode="reflect"))(x))
    wider = derived(t.nn.ConvTranspose2d, _output_padding=lambda *_: [1, 0])
    return *results, filled(t, wider(2, 3, 3, 2))(x)


@program
def reset_parameters_runs_when_a_layer_is_made(t):
    def reset(self):
        isinstance(self, t.nn.Embedding) or repr(self)  # the settings are there by now
        for parameter in self.parameters():
            t.nn.init.constant_(parameter, 7)

    settings = {
        "Linear Conv1d GroupNorm Embedding GRU LSTMCell": (2, 2, 1),
        "Conv2d ConvTranspose2d RNN": (2, 2, 1),
        "LayerNorm RMSNorm BatchNorm1d BatchNorm2d PReLU": (2,),
        "InstanceNorm2d": (2, 1e-5, 0.1, True),
    }
    layers = [
        derived(getattr(t.nn, name), reset_parameters=reset)(*args)
        for names, args in settings.items()
        for name in names.split()
    ]
    layers.append(derived(t.nn.Transformer, _reset_parameters=reset)(2, 1, 1, 1, 2))
    layers.append(derived(t.nn.LazyLinear, reset_parameters=ones_if_sized(t))(2))
    layers[-1](t.ones(3))
    return [list(layer.parameters()) for layer in layers], type(layers[-1]).__name__


def ones_if_sized(t):
    return lambda self: self.in_features and [t.nn.init.ones_(x) for x in self.parameters()]


@program
def batch_norm_of_any_rank(t):
    base = t.nn.modules.batchnorm._BatchNorm
    return derived(base, _check_input_dim=lambda *_: None)(2)(ramp(t, 3, 2, 1, 2, 2))


@program
def calls_registration_and_walks(t):
    log = []

    class Logged(t.nn.Sequential):
        def _call_impl(self, x):
            return super()._call_impl(x) + 1

        def _get_name(self):
            return "Chain"

        def add_module(self, name, module):
            log.append(name)
            super().add_module(name, module)

        def register_parameter(self, name, param):
            log.append(name)
            super().register_parameter(name, param)

        def register_buffer(self, name, tensor, persistent=True):
            log.append((name, persistent))
            super().register_buffer(name, tensor, persistent)

        def named_modules(self, memo=None, prefix="", remove_duplicate=True):
            yield prefix, self

        def to(self, *args):
            return self.double()

        def _add(self):
            """A helper whose name the base class must not need."""

        _register = _members = _once = _add

    inner = Logged(t.nn.Linear(1, 1), t.nn.ReLU())
    inner.gain = t.nn.Parameter(t.ones(1))
    inner.register_buffer("seen", t.ones(1), False)
    inner.seen = t.zeros(1)
    names = [name for name, _ in t.nn.Sequential(inner).named_parameters()]
    return log, names, inner[1:](t.ones(1)), repr(inner[1:]), inner.to().gain


def versioned(t):
    class Versioned(t.nn.Linear):
        """Version 1 stored the weight under another name. It also keeps a plain attribute."""

        _version, note, steps = 2, 0, 0

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "note"] = t.tensor(self.note)

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            if metadata.get("version", 1) < 2:
                state[prefix + "weight"] = state.pop(prefix + "w")
            self.note = int(state.pop(prefix + "note"))
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            self.total = self.weight.sum().detach()

        def get_extra_state(self):
            return {"steps": self.steps}

        def set_extra_state(self, state):
            self.steps = state["steps"]

    return t.nn.Sequential(t.nn.ReLU(), Versioned(2, 2))


@program
def saving_and_loading_through_a_file(t):
    model, file, fresh, older = filled(t, versioned(t)), io.BytesIO(), versioned(t), versioned(t)
    model[1].note, model[1].steps = 5, 9
    t.save(model.state_dict(), file)
    file.seek(0)
    fresh.load_state_dict(state := t.load(file))
    older.load_state_dict({k.replace("weight", "w"): v for k, v in state.items()})
    return [(m.state_dict(), m[1].total, type(m.state_dict()).__name__) for m in (fresh, older)]


@program
def a_childs_state_dict_and_every_hook(t):
    class Child(t.nn.BatchNorm1d):
        def state_dict(self, *args, **kwargs):
            state = super().state_dict(*args, **kwargs)
            state[kwargs["prefix"] + "mine"] = t.ones(1)
            return state

    def renamed(module, state, prefix, metadata):
        state[prefix + "b"] = state.pop(prefix + "bias")

    def doubled(state, prefix, *rest):
        state[prefix + "bias"] = state.pop(prefix + "b") * 2

    model, log = filled(t, t.nn.Sequential(child := Child(2))), []
    child.register_state_dict_pre_hook(lambda module, *args: log.append(args))
    child.register_state_dict_post_hook(renamed)
    model._register_state_dict_hook(lambda module, state, *_: state | {"top": t.zeros(1)})
    child._register_load_state_dict_pre_hook(doubled)
    child.register_load_state_dict_pre_hook(lambda module, state, *_: log.append(list(state)))
    child.register_load_state_dict_post_hook(lambda module, keys: keys[1].remove("0.mine"))
    model.register_load_state_dict_post_hook(lambda module, keys: log.append(child.bias.tolist()))
    state = copy.deepcopy(model.state_dict())
    del state["0.running_var"], state["0.num_batches_tracked"]
    return state, tuple(model.load_state_dict(state, strict=False)), log


@program
def apply_reaches_tensors_of_ones_own_and_can_keep_a_layer_as_it_is(t):
    class Anchored(t.nn.Linear):
        def _apply(self, fn):
            self.anchors = fn(self.anchors)
            return super()._apply(fn)

    pinned = derived(t.nn.Linear, _apply=lambda self, fn: self)
    model = filled(t, t.nn.Sequential(Anchored(2, 2), pinned(2, 2), t.nn.BatchNorm1d(2)))
    model[0].anchors, weight = t.ones(2), model[0].weight
    weight.sum().backward()
    model.double()._apply(lambda x: x * 2)
    return model.state_dict(), model[0].anchors, weight.grad, weight is model[0].weight


def rates(t, make, *metrics):
    optimizer = t.optim.SGD([t.nn.Parameter(t.ones(1))], 1.0)
    scheduler, seen = make(optimizer), []
    for _ in range(6):
        optimizer.step()
        scheduler.step(*metrics)
        seen.append(round(optimizer.param_groups[0]["lr"], 9))
    return seen


@program
def schedulers(t):
    lr = t.optim.lr_scheduler

    def halved(self):
        assert self._get_lr_called_within_step
        return [g["lr"] if self._is_initial else g["lr"] / 2 for g in self.optimizer.param_groups]

    def shifted(self, epoch=None):
        lr.StepLR._update_lr(self, epoch)
        self.optimizer.param_groups[0]["lr"] += 1

    own = derived(lr.LRScheduler, get_lr=halved)
    closed = derived(own, _get_closed_form_lr=lambda self: [7.0])
    seconds = [own, closed, lambda o: lr.MultiplicativeLR(o, lambda _: 0.9)]
    seconds += [lambda o: lr.CosineAnnealingWarmRestarts(o, 2), lambda o: lr.LambdaLR(o, float)]
    seconds += [lambda o: derived(lr.StepLR, get_lr=lambda self: [0.3])(o, 2)]
    seconds += [lambda o: derived(lr.ExponentialLR, _get_closed_form_lr=lambda self: [7.0])(o, 0.5)]
    plateaus = [
        {"_is_better": lambda self, a, best: a <= best},
        {"_reduce_lr": lambda self, epoch: self.optimizer.param_groups[0].update(lr=epoch)},
        {"in_cooldown": True},
    ]
    return [
        rates(t, lambda o: derived(lr.StepLR, _update_lr=shifted)(o, 2)),
        rates(t, derived(own, _initial_step=lambda self: setattr(self, "_step_count", 5))),
        *(
            rates(t, lambda o, s=s: lr.SequentialLR(o, [lr.StepLR(o, 1), s(o)], [3]))
            for s in seconds
        ),
        *(
            rates(t, lambda o, p=p: derived(lr.ReduceLROnPlateau, **p)(o, patience=0), 1.0)
            for p in plateaus
        ),
    ]


@program
def an_optimizers_setstate_runs_on_loading(t):
    class Tagged(t.optim.SGD):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0].setdefault("nesterov", False)
            self.param_groups[0]["lr"] *= 2

    optimizer = Tagged([t.nn.Parameter(t.ones(1))], 0.25)
    state = optimizer.state_dict()
    del state["param_groups"][0]["nesterov"]
    optimizer.load_state_dict(state)
    return optimizer.param_groups[0]["lr"]


@program
def a_step_of_ones_own_counts_on_in_place_after_loading(t):
    class Counting(t.optim.Adam):
        def step(self):
            count = self.state[weight].setdefault("step", t.tensor(0.0))
            count += 1

    optimizer = Counting([weight := t.nn.Parameter(t.ones(1))])
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.step()
    return optimizer.state[weight]["step"]


@program
def settings_that_are_changed_later_and_a_mixin(t):
    class Mixin:
        def __init__(self):
            self.gain = 3

    clipped, padded = t.nn.ReLU6(), t.nn.ZeroPad2d(1)
    clipped.max_val = padded.value = 0.5
    mixed = type("Mixed", (t.nn.Module, Mixin), {"call_super_init": True})()
    return padded(clipped(ramp(t, 1, 3, 3))), isinstance(clipped, t.nn.Hardtanh), mixed.gain


@program
def a_method_that_is_wrapped_counts_as_overridden(t):
    kept = functools.wraps(t.nn.Linear._apply)(lambda self, fn: self)
    return filled(t, derived(t.nn.Linear, _apply=kept)(2, 2)).double().weight


@program
def an_encoder_gives_zeros_for_padding_where_pytorchs_does(t):
    x, results = ramp(t, 2, 3, 4), []
    at_ends = t.tensor([[0, 0, 1], [0, 1, 1]]).bool()
    changes = [{"nhead": 1}, {"norm_first": True}, {"activation": t.tanh}, {"bias": False}]
    for change in [{}, {"activation": t.nn.GELU()}, *changes]:
        settings = {"nhead": 2, "dim_feedforward": 4, "dropout": 0.0, "batch_first": True}
        layer = t.nn.TransformerEncoderLayer(4, **settings | change)
        for is_nested, training, is_tracked in itertools.product((True, False), repeat=3):
            stack = filled(t, t.nn.TransformerEncoder(layer, 1, t.nn.LayerNorm(4), is_nested))
            with t.set_grad_enabled(is_tracked):
                results += [stack.train(training)(x, None, m) for m in (at_ends, at_ends.flip(1))]
    return results


@program
def constraints_decide_which_values_are_refused(t):
    d, c = t.distributions, t.distributions.constraints

    class Rate(d.Distribution):
        arg_constraints = property(lambda self: {"rate": c.greater_than(1)})

        def __init__(self, rate):
            self.rate = t.tensor(rate)
            super().__init__()

    def is_refused(call):
        try:
            call()
        except ValueError:
            return True
        return False

    halved = derived(d.Normal, support=c.nonnegative)(t.zeros(2), 1.0)
    calls = [
        lambda: Rate(2.0),
        lambda: Rate(0.5),
        lambda: derived(d.Normal, arg_constraints={})(0.0, -1.0),
        lambda: halved.log_prob(t.tensor(-1.0)),
    ]
    inside = d.Independent(halved, 1).support.check(t.tensor([[1.0, 1], [1, -1]]))
    return list(map(is_refused, calls)), inside


@program
def distributions(t):
    d, x, log = t.distributions, t.tensor(0.5), []
    shifted = derived(d.Normal, rsample=lambda *_: x, _validate_sample=lambda *_: log.append(1))
    wide = derived(d.Uniform, entropy=lambda self: x, _extended_shape=lambda *_: t.Size([3]))
    normal, uniform = shifted(2.0, 1e-9, True), wide(0.0, 2.0)
    return normal.sample(), normal.cdf(x), log, uniform.log_prob(x), tuple(uniform.sample().shape)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("run", PROGRAMS, ids=lambda run: run.__name__)
def test_it_gives_what_pytorch_gives(run):
    assert_same(run(et), run(torch))


def test_a_failed_load_is_undone_although_the_models_own_code_has_seen_its_values():
    model = versioned(et)
    before, state = values(model[1].weight).copy(), filled(et, versioned(et)).state_dict()
    state["unknown"] = et.ones(1)
    with pytest.raises(RuntimeError, match="unknown"):
        model.load_state_dict(state)
    assert model[1].total == state["1.weight"].sum()
    assert model[1].weight.tolist() == before.tolist()


def test_a_failed_move_through_apply_is_undone_and_a_whole_one_takes_the_optimizers_state():
    class Fussy(et.nn.Module):
        def _apply(self, fn):
            assert fn(et.ones(1)).dtype is et.float32
            return self

    model = et.nn.Sequential(et.nn.BatchNorm1d(2), Fussy())
    optimizer = et.optim.Adam(model.parameters())
    model[0](et.eye(2)).sum().backward()
    optimizer.step()

    def options():
        weight = model[0].weight
        tensors = weight, weight.grad, model[0].running_mean, optimizer.state[weight]["exp_avg"]
        return {(str(x.device), x.dtype) for x in tensors}

    with pytest.raises(AssertionError):
        model.double()
    assert options() == {("cpu", et.float32)}
    model.to("sim:0")
    assert options() == {("sim:0", et.float32)}


def uses():
    x, weights, lr = et.ones(2, 2, 2), [et.nn.Parameter(et.ones(1))], et.optim.lr_scheduler
    return {
        "nn.LSTM": lambda kind: kind(2, 2)(x),
        "nn.InstanceNorm2d": lambda kind: kind(2)(x),
        "nn.Embedding": lambda kind: kind(2, 2)(x.long()),
        "nn.AdaptiveMaxPool2d": lambda kind: kind(1)(x),
        "nn.LazyLinear": lambda kind: kind(2)(x),
        "nn.DataParallel": lambda kind: kind(et.nn.ReLU(), ["sim:0"])(x),
        "optim.Adam": lambda kind: kind(weights).step(),
        "optim.lr_scheduler.OneCycleLR": lambda kind: kind(et.optim.SGD(weights), 1, 5),
        "optim.lr_scheduler.SequentialLR": lambda kind: kind(
            optimizer := et.optim.SGD(weights), [lr.StepLR(optimizer, 1)], []
        ),
        "utils.data.DataLoader": lambda kind: list(kind([1])),
    }


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("nn.LSTM", "permute_hidden"),
        ("nn.LSTM", "check_forward_args"),
        ("nn.InstanceNorm2d", "_apply_instance_norm"),
        ("nn.LazyLinear", "initialize_parameters"),
        ("nn.DataParallel", "scatter"),
        ("nn.DataParallel", "gather"),
        ("optim.Adam", "_init_group"),
        ("optim.lr_scheduler.OneCycleLR", "_anneal_func"),
        ("optim.lr_scheduler.SequentialLR", "recursive_undo"),
        ("utils.data.DataLoader", "_get_iterator"),
    ],
)
def test_a_step_that_we_lack_is_refused_when_used_and_not_when_defined(path, name):
    assert hasattr(attrgetter(path)(torch), name)
    base = attrgetter(path)(et)
    kind = derived(base, **{name: lambda *_: None})
    uses()[path](derived(base))
    with pytest.raises(NotImplementedError, match=f"defines {name}, which PyTorch uses"):
        uses()[path](kind)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("nn.Embedding", "max_norm"),
        ("nn.AdaptiveMaxPool2d", "return_indices"),
        ("nn.InstanceNorm2d", "track_running_stats"),
    ],
)
def test_a_setting_that_we_lack_is_refused_when_it_is_switched_on_later(path, name):
    def making(value):
        def make(*args):
            setattr(layer := attrgetter(path)(et)(*args), name, value)
            return layer

        return make

    uses()[path](making(None))
    with pytest.raises(NotImplementedError, match=name):
        uses()[path](making(True))
