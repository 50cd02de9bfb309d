"""An error's advice works: each row makes a mistake, follows the advice, and gets a result.

In `QUOTED` the advice is code, and the very text of the message is run. In `DESCRIBED` it is prose,
and the row has the program that a reader would write next.
"""

import ast
import io
import re

import numpy as np
import pytest

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn, optim, viz
from edutensor.utils import data

SETUP = """
x, y = randn(4, 3), tensor([0, 1, 2, 0])
images, sequences, tokens = randn(2, 3, 6, 8), randn(2, 5, 3), zeros(2, 5).long()
hot, w = eye(3)[y], ones(3, requires_grad=True)
model, other = nn.Linear(3, 2), nn.Linear(2, 1)
sparse, file = eye(3).to_sparse(), io.BytesIO()
file.name = "run.safetensors"
"""
CE, LINEAR = "F.cross_entropy(input, target)", "F.linear(input, weight)"
WEIGHTED, MSE = "F.cross_entropy(x, y, weight)", "F.mse_loss(input, target)"
ATTEND = "F.scaled_dot_product_attention"

# The mistake, whose last statement fails; a variable; and the code, from the message, to set it to.
QUOTED = [
    (f"weight = tensor([1, 2, 3]); {WEIGHTED}", "weight", "weight.float()"),
    (f"weight = ones(3).half(); {WEIGHTED}", "weight", "weight.to('float32')"),
    ("weight = tensor([1, 2, 3]); nn.NLLLoss(weight)(x, y)", "weight", "weight.float()"),
    (f"input, weight = x, ones(2, 3).long(); {LINEAR}", "weight", "weight.float()"),
    (f"input, weight = x, ones(3, 2); {LINEAR}", "weight", "weight.T"),
    ("bias = ones(2).half(); F.linear(x, ones(2, 3), bias)", "bias", "bias.float()"),
    ("input = x.long(); model(input)", "input", "input.float()"),
    ("input = x; model.half()(input)", "input", "input.to('float16')"),
    (
        "model.bias = nn.Parameter(ones(2).half()); model(x)",
        "model",
        "model.to('float32')",
    ),
    ("input = x; nn.BatchNorm1d(3, affine=False).half()(input)", "input", "input.to('float16')"),
    (f"key = x.half(); {ATTEND}(x, key, x)", "key", "key.float()"),
    (f"query = x.long(); {ATTEND}(query, x, x)", "query", "query.float()"),
    ("input = images; nn.Linear(144, 2)(input)", "input", "input.flatten(1)"),
    ("input = ones(5); nn.Linear(1, 1)(input)", "input", "input.unsqueeze(1)"),
    ("input = x.T; model(input)", "input", "input.mT"),
    ("input = ones(2, 6, 8, 3); nn.Conv2d(3, 1, 1)(input)", "input", "input.permute(0, 3, 1, 2)"),
    ("input = ones(6, 8, 3); nn.Conv2d(3, 1, 1)(input)", "input", "input.permute(2, 0, 1)"),
    ("input = ones(6, 8, 1); nn.Conv2d(1, 1, 1)(input)", "input", "input.permute(2, 0, 1)"),
    ("input = ones(5, 6, 8); nn.Conv2d(1, 1, 1)(input)", "input", "input.unsqueeze(1)"),
    ("input = sequences; nn.BatchNorm1d(3)(input)", "input", "input.permute(0, 2, 1)"),
    ("input = ones(2, 6, 8, 3); nn.BatchNorm2d(3)(input)", "input", "input.permute(0, 3, 1, 2)"),
    ("input = images[0]; nn.BatchNorm2d(3)(input)", "input", "input.unsqueeze(0)"),
    ("model = nn.BatchNorm1d(3); model(x[:1])", "model", "model.eval()"),
    (f"input, target = sequences, tokens; {CE}", "input", "input.permute(0, 2, 1)"),
    ("input = sequences; F.nll_loss(input, tokens, ones(3))", "input", "input.permute(0, 2, 1)"),
    (
        f"input, target = ones(2, 6, 8, 3), zeros(2, 6, 8).long(); {CE}",
        "input",
        "input.permute(0, 3, 1, 2)",
    ),
    (f"input, target = sequences, tokens.flatten(); {CE}", "input", "input.flatten(0, -2)"),
    (f"input, target = sequences.flatten(0, 1), tokens; {CE}", "target", "target.reshape(10)"),
    (f"input, target = x, y[:, None]; {CE}", "target", "target.reshape(4)"),
    (f"input, target = x, y[:, None].float(); {CE}", "target", "target.reshape(4).long()"),
    (f"input, target = x[0], y[:1]; {CE}", "target", "target.reshape(())"),
    (f"input, target = x, hot.long(); {CE}", "target", "target.argmax(1)"),
    ("target = hot; F.nll_loss(x, target)", "target", "target.argmax(1)"),
    (f"input, target = x[:, :1], x[:, 0]; {MSE}", "target", "target.reshape(4, 1)"),
    (f"input, target = x, x.T; {MSE}", "target", "target.t()"),
    (
        "state = {'net': model.state_dict(), 'epoch': 1}; model.load_state_dict(state)",
        "state",
        "state['net']",
    ),
    (
        "state = nn.Sequential(other, model).state_dict(prefix='module.'); "
        "state = {k: v for k, v in state.items() if '.1.' in k}; model.load_state_dict(state)",
        "state",
        "{k.removeprefix('module.1.'): v for k, v in state.items() if k.startswith('module.1.')}",
    ),
    ("given = model; optim.SGD(given)", "given", "model.parameters()"),
    ("given = model.parameters; optim.Adam(given)", "given", "model.parameters()"),
    ("given = model.state_dict(); optim.Adam(given)", "given", "model.parameters()"),
    ("given = model; optim.SGD([{'params': given}])", "given", "model.parameters()"),
    ("given = model; nn.utils.clip_grad_norm_(given, 1)", "given", "model.parameters()"),
    ("given = model.parameters(); list(given); optim.SGD(given)", "given", "model.parameters()"),
    ("tensor = given = w; optim.SGD(given)", "given", "[tensor]"),
    (
        "given = a, b = model, other; optim.SGD(given)",
        "given",
        "[*a.parameters(), *b.parameters()]",
    ),
    ("x = w * 0.1; optim.SGD([x])", "x", "x.detach().requires_grad_()"),
    (
        "given = inputs, labels = x, y; next(iter(DataLoader(given, 2)))",
        "given",
        "TensorDataset(inputs, labels)",
    ),
    (
        "indices = [[0, 0], [1, 1], [2, 0]]; sparse_coo_tensor(indices, [1., 2, 3], (3, 3))",
        "indices",
        "tensor(indices).T",
    ),
    (
        "array, value = np.ma.masked_array([1, 2], [1, 0]), 0; from_numpy(array)",
        "array",
        "array.filled(value)",
    ),
    ("labels = hot; viz.training(nn.Linear(3, 3), x, labels)", "labels", "labels.argmax(1)"),
    (
        "labels = tensor([-1, 1, 1, -1]); viz.training(other, x[:, :2], labels)",
        "labels",
        "labels > 0",
    ),
    ("mask = y; x.masked_fill(mask[:, None], 0)", "mask", "mask != 0"),
]

# The mistake, a phrase of the advice, and the program that follows it.
DESCRIBED = [
    # Tensors and their ops
    ("tensor(5.0, 6)", "tensor([5.0, 6]).", "tensor([5.0, 6])"),
    ("tensor([1, 2], float32)", "settings by name", "tensor([1, 2], dtype=float32)"),
    ("x.max(1) + 1", "take its .values", "x.max(1).values + 1"),
    ("1 - x.min(1)", "take its .values", "1 - x.min(1).values"),
    ("x > 0 & x < 1", "each in parentheses", "(x > 0) & (x < 1)"),
    ("model(np.ones(3, 'f'))", "not a numpy array", "model(tensor(np.ones(3, 'f')))"),
    ("import builtins; builtins.round(w, 2)", "with .mean()", "builtins.round(w.mean(), 2)"),
    # A module that is given its input when it is made
    ("nn.MSELoss(x, x)", "MSELoss()(input, target)", "nn.MSELoss()(x, x)"),
    ("nn.NLLLoss(x, y)", "NLLLoss()(input, target)", "nn.NLLLoss()(x, y)"),
    ("nn.CrossEntropyLoss(x, y)", "Loss()(input, target)", "nn.CrossEntropyLoss()(x, y)"),
    ("nn.BCEWithLogitsLoss(x, hot)", "Loss()(input, target)", "nn.BCEWithLogitsLoss()(x, hot)"),
    *[
        (f"nn.{name}(x)", f"{name}()(input)", f"nn.{name}()(x)")
        for name in ("ReLU", "GELU", "Tanh", "Sigmoid", "Flatten", "Dropout")
    ],
    ("nn.Softmax(x, dim=1)", "Softmax(dim)(input)", "nn.Softmax(1)(x)"),
    ("nn.Linear(x, 2)", "Linear(in_features, out_features)(input)", "nn.Linear(3, 2)(x)"),
    ("nn.MaxPool2d(images, 2)", "MaxPool2d(kernel_size)(input)", "nn.MaxPool2d(2)(images)"),
    ("nn.BatchNorm1d(x)", "BatchNorm1d(num_features)(input)", "nn.BatchNorm1d(3)(x)"),
    # The parts of a module
    (
        "nn.CrossEntropyLoss(weight=[1., 2, 3])",
        "with tensor(...)",
        "nn.CrossEntropyLoss(weight=tensor([1., 2, 3]))(x, y)",
    ),
    (
        "nn.BCEWithLogitsLoss(pos_weight=2.0)",
        "with tensor(...)",
        "nn.BCEWithLogitsLoss(pos_weight=tensor(2.0))(x, hot)",
    ),
    (
        "model.bias = [1., 2]",
        "Parameter(tensor(",
        "model.bias = nn.Parameter(tensor([1., 2])); model(x)",
    ),
    ("model.bias = ones(2)", "Parameter(...)", "model.bias = nn.Parameter(ones(2)); model(x)"),
    (
        "nn.ParameterList([[1.]])",
        "Parameter(tensor(",
        "nn.ParameterList([nn.Parameter(tensor([1.]))])",
    ),
    ("nn.Parameter([1.])", "with tensor(...)", "nn.Parameter(tensor([1.]))"),
    ("nn.Sequential([model, other])", "Sequential(*layers)", "nn.Sequential(*[model, other])(x)"),
    ("nn.Sequential(m for m in [model])", "(*layers)", "nn.Sequential(*(m for m in [model]))(x)"),
    ("nn.Sequential(nn.ReLU)", "ReLU()", "nn.Sequential(nn.ReLU())(x)"),
    (
        "nn.Sequential(nn.Linear)",
        "(in_features, out_features)",
        "nn.Sequential(nn.Linear(3, 1))(x)",
    ),
    ("nn.Sequential(F.relu)", "nn.ReLU() for relu", "nn.Sequential(nn.ReLU())(x)"),
    ("nn.ModuleList([[model]])", "ModuleList(layers)", "nn.ModuleList([nn.ModuleList([model])])"),
    (
        "nn.ModuleList([{'a': model}])",
        "ModuleDict(",
        "nn.ModuleList([nn.ModuleDict({'a': model})])",
    ),
    ("nn.ModuleList([model, other])(x)", "use Sequential", "nn.Sequential(model, other)(x)"),
    (
        "model.more = [other]; model.parameters()",
        "nn.ModuleList(...)",
        "model.more = nn.ModuleList([other]); list(model.parameters())[3]",
    ),
    ("nn.init.xavier_uniform_(model)", "its .weight", "nn.init.xavier_uniform_(model.weight)"),
    ("nn.init.zeros_(model)", "its .bias", "nn.init.zeros_(model.bias)"),
    ("nn.init.kaiming_normal_(model.bias)", "use zeros_", "nn.init.zeros_(model.bias)"),
    # Something else where a tensor is due
    *[
        (f"{call}(np.ones((2, 3), 'f'))", "with tensor(", f"{call}(tensor(np.ones((2, 3), 'f')))")
        for call in (
            *("model", "nn.Tanh()", "nn.Sigmoid()", "nn.Softmax(1)", "nn.Flatten()", "nn.GELU()"),
            *("nn.ReLU(True)", "nn.Embedding.from_pretrained", "TensorDataset", "viz.strides"),
        )
    ],
    ("F.pad([1.], (1, 1))", "with tensor(...)", "F.pad(tensor([1.]), (1, 1))"),
    ("model([w, w])", "with stack(...)", "model(stack([w, w]))"),
    ("batch = x, y; model(batch)", "Unpack it", "inputs, labels = batch; model(inputs)"),
    ("F.mse_loss(x.max(1), x[:, 0])", "its .values", "F.mse_loss(x.max(1).values, x[:, 0])"),
    ("exp(x.sum)", "parentheses: .sum()", "exp(x.sum())"),
    ("F.cross_entropy(model, y % 2)", "Call it", "F.cross_entropy(model(x), y % 2)"),
    ("w - w.grad", "before backward()", "w.sum().backward(); w - w.grad"),
    ("F.cross_entropy(x, y, 'sum')", "by its name", "F.cross_entropy(x, y, reduction='sum')"),
    ("stack([np.ones(2, 'f')])", "with tensor(...)", "stack([tensor(np.ones(2, 'f'))])"),
    ("cat(x, x)", "cat([a, b])", "cat([x, x])"),
    ("tensor(n for n in [1])", "with list(...)", "tensor(list(n for n in [1]))"),
    ("tensor([w, w])", "stack(tensors)", "stack([w, w])"),
    ("tensor([w, w])", ".tolist() on each", "tensor([w.tolist(), w.tolist()])"),
    # Sizes of layers
    ("nn.Linear(5, 2)(x)", "in_features=3", "nn.Linear(3, 2)(x)"),
    ("model(images)", "in_features=144", "nn.Linear(144, 2)(nn.Flatten()(images))"),
    ("nn.Conv2d(5, 1, 1)(images)", "in_channels=3", "nn.Conv2d(3, 1, 1)(images)"),
    (
        "nn.Conv2d(3, 1, 1)(images.flatten(1))",
        ".view(-1, channels, height, width)",
        "nn.Conv2d(3, 1, 1)(images.flatten(1).view(-1, 3, 6, 8))",
    ),
    ("nn.Conv2d(1, 1, 1)(x)", ".unsqueeze(0)", "nn.Conv2d(1, 1, 1)(x.unsqueeze(0))"),
    ("nn.Conv2d(3, 1, 7)(images)", "add padding", "nn.Conv2d(3, 1, 7, padding=1)(images)"),
    ("nn.Conv2d(3, 1, 3, 2, 'same')", "as a number", "nn.Conv2d(3, 1, 3, 2, 1)(images)"),
    ("nn.BatchNorm1d(5)(x)", "num_features=3", "nn.BatchNorm1d(3)(x)"),
    ("nn.BatchNorm1d(3)(images)", "BatchNorm2d is for", "nn.BatchNorm2d(3)(images)"),
    ("nn.LayerNorm(4)(x)", "input's last axis", "nn.LayerNorm(3)(x)"),
    ("nn.Embedding(2, 4)(y)", "3 at least", "nn.Embedding(3, 4)(y)"),
    ("nn.Embedding(3, 4)(y - 1)", "padding_idx", "nn.Embedding(3, 4, padding_idx=0)(y)"),
    ("nn.Embedding(3, 4)(y.float())", ".long()", "nn.Embedding(3, 4)(y.float().long())"),
    ("F.one_hot(y, 2)", "num_classes=3", "F.one_hot(y, num_classes=3)"),
    ("F.pad(x, (3, 0), 'reflect')", "mode='constant'", "F.pad(x, (3, 0), mode='constant')"),
    (f"{ATTEND}(x, x, x, eye(4).long())", ".bool()", f"{ATTEND}(x, x, x, eye(4).long().bool())"),
    (
        f"{ATTEND}(x, x, x, ones(4, 4) > 0, is_causal=True)",
        "attn_mask.tril()",
        f"{ATTEND}(x, x, x, (ones(4, 4) > 0).tril())",
    ),
    # Losses
    ("F.cross_entropy(y, x)", "scores come first", "F.cross_entropy(x, y)"),
    ("F.cross_entropy(x.argmax(1), y)", "without argmax", "F.cross_entropy(x, y)"),
    ("F.cross_entropy(x.argmax(1).float(), y)", "without argmax", "F.cross_entropy(x, y)"),
    ("F.cross_entropy(x.long(), y)", ".float()", "F.cross_entropy(x.long().float(), y)"),
    ("F.cross_entropy(x, y.float())", ".long()", "F.cross_entropy(x, y.float().long())"),
    ("F.cross_entropy(x, y + 1)", "from 0", "F.cross_entropy(x, y + 1 - 1)"),
    ("F.cross_entropy(x, y - 1)", "ignore_index=-1", "F.cross_entropy(x, y - 1, ignore_index=-1)"),
    *[
        (
            f"F.cross_entropy({scores}, {labels})",
            "binary_cross_entropy_with_logits, with float targets",
            f"F.binary_cross_entropy_with_logits({scores}, ({labels}).float())",
        )
        for scores, labels in (("x[:, 0]", "y % 2"), ("x[:, :1]", "y[:, None] % 2"))
    ],
    ("F.mse_loss(x, y)", "use cross_entropy", "F.cross_entropy(x, y)"),
    ("F.mse_loss(y, y)", ".float()", "F.mse_loss(y.float(), y)"),
    (
        "F.binary_cross_entropy_with_logits(x, hot.long())",
        "The target of binary_cross_entropy_with_logits needs floats",
        "F.binary_cross_entropy_with_logits(x, hot.long().float())",
    ),
    # Optimizers and their states
    (
        "optim.SGD([np.ones(2)])",
        "requires_grad=True",
        "optim.SGD([tensor(np.ones(2, 'f'), requires_grad=True)])",
    ),
    ("optim.SGD({'params': [w]})", "group in a list", "optim.SGD([{'params': [w]}])"),
    ("optim.SGD({w})", "as a list", "optim.SGD([w])"),
    ("optim.SGD([w], lr='1e-3')", "float(...)", "optim.SGD([w], lr=float('1e-3'))"),
    ("optim.SGD([w], nesterov=True)", "a momentum", "optim.SGD([w], momentum=0.9, nesterov=True)"),
    (
        "sgd = optim.SGD([w]); state = {'sgd': sgd.state_dict()}; sgd.load_state_dict(state)",
        "one entry of a checkpoint",
        "sgd.load_state_dict(state['sgd']); sgd",
    ),
    (
        "Step, old, new = optim.lr_scheduler.StepLR, optim.SGD([w]), optim.SGD([w]); "
        "Step(old, 1); Step(new, 1, last_epoch=3)",
        "load the optimizer's state first",
        "new.load_state_dict(old.state_dict()); Step(new, 1, last_epoch=3)",
    ),
    (
        "state = {**model.state_dict(), 'bias': ones(5)}; model.load_state_dict(state)",
        "leave the other keys out and pass strict=False",
        "del state['bias']; model.load_state_dict(state, strict=False)",
    ),
    (
        "model.load_state_dict({'weight': np.ones((2, 3), 'f'), 'bias': ones(2)})",
        "with tensor(...)",
        "model.load_state_dict({'weight': tensor(np.ones((2, 3), 'f')), 'bias': ones(2)})",
    ),
    # Data
    ("TensorDataset((x, y))", "TensorDataset(*tensors)", "TensorDataset(*(x, y))[3]"),
    ("TensorDataset(x.T, y)", "along the first axis", "TensorDataset(x, y)[3]"),
    (
        "DataLoader(x, y)",
        "TensorDataset(inputs, labels)",
        "list(DataLoader(TensorDataset(x, y), 2))",
    ),
    ("DataLoader(iter(x))", "with list(...)", "list(DataLoader(list(iter(x))))"),
    (
        "DataLoader(x, 2, True, [0, 1])",
        "Leave shuffle out",
        "list(DataLoader(x, 2, sampler=[0, 1]))",
    ),
    (
        "list(DataLoader([y, y[:2]], 2))",
        "Pad them, in __getitem__ or in a collate_fn",
        "list(DataLoader([y, y[:2]], 2, collate_fn=lambda rows: "
        "stack([F.pad(row, (0, 4 - len(row))) for row in rows])))",
    ),
    ("random_split(x, 0.8)", "[0.8, 0.2]", "random_split(x, [0.8, 0.2])"),
    # Sparse tensors, other libraries' memory, and files
    ("sparse + sparse", ".to_dense()", "sparse.to_dense() + sparse.to_dense()"),
    ("model(sparse)", ".to_dense()", "model(sparse.to_dense())"),
    (
        "s = sparse_coo_tensor([[0, 0]], [1., 2]); s.values()",
        ".coalesce()",
        "s.coalesce().values()",
    ),
    ("y.to_sparse_csr()", ".to_sparse()", "y.to_sparse()"),
    ("y[1].to_sparse_csr()", ".reshape(1, 1)", "y[1].reshape(1, 1).to_sparse_csr()"),
    ("y[1].to_sparse()", ".reshape(1)", "y[1].reshape(1).to_sparse()"),
    ("from_numpy([1.])", "Use tensor()", "tensor([1.])"),
    ("from_numpy(np.ones(2, 'u2'))", "tensor(array)", "tensor(np.ones(2, 'u2'))"),
    ("from_numpy(np.ones(2, 'u8'))", "adding dtype=", "tensor(np.ones(2, 'u8'), dtype=int64)"),
    ("from_numpy(np.ones(2, 'c8'))", ".real and .imag", "from_numpy(np.ones(2, 'c8').real)"),
    ("from_dlpack([1.])", "with tensor(...)", "tensor([1.])"),
    ("from_dlpack(w.cpu())", "tensor.detach()", "from_dlpack(w.cpu().detach())"),
    (
        "from_blob(np.eye(3, dtype='f')[:, 0], (3,), dtype=float32)",
        "from_numpy",
        "from_numpy(np.eye(3, dtype='f')[:, 0])",
    ),
    *[
        (f"save({wrong}, file)", phrase, f"save({right}, file); file.seek(0); load(file)")
        for wrong, phrase, right in (
            ("model", ".state_dict()", "model.state_dict()"),
            ("model.state_dict", "parentheses: .state_dict()", "model.state_dict()"),
            ("model.parameters()", "list(...)", "list(model.parameters())"),
            ("[np.ones(2, 'f')]", "with tensor(...)", "[tensor(np.ones(2, 'f'))]"),
            ("sparse", ".to_dense()", "sparse.to_dense()"),
        )
    ],
    ("save(file, {'x': x})", "What is saved comes first", "save({'x': x}, file); file.tell()"),
    (
        "save(model.state_dict(), file); file.seek(0); load(model)",
        "model.load_state_dict(load(path))",
        "model.load_state_dict(load(file))",
    ),
    # Views
    ("viz.strides([x, y])", "one by one", "viz.strides(x, y)"),
    ("viz.strides(sparse)", ".to_dense()", "viz.strides(sparse.to_dense())"),
    ("viz.broadcast(x, 2)", "with tensor(...)", "viz.broadcast(x, tensor(2))"),
    ("viz.graph(w * 2)", "record() as rec", "with record() as rec: w * 2\nviz.graph(rec)"),
    ("viz.training([1.0])", "progress.add(loss)", "view = viz.training(); view.add(1.0); view"),
    ("view = viz.training(); view.add(1, 90)", "Divide by 100", "view.add(1, 0.9); view"),
    # Ops and autograd
    ("zeros(x)", "its .shape", "zeros(x.shape)"),
    ("zeros(4 / 2)", "use //", "zeros(4 // 2)"),
    ("x.sum(0, 1)", "as in (0, 1)", "x.sum((0, 1))"),
    ("y.mean()", ".float()", "y.float().mean()"),
    ("1 - (y > 0)", "~mask", "~(y > 0)"),
    ("x.T.view(12)", ".reshape()", "x.T.reshape(12)"),
    ("cat([y[0], y[1]])", "use stack", "stack([y[0], y[1]])"),
    ("cat([x, x[:, :1]])", "cat with dim=1", "cat([x, x[:, :1]], dim=1)"),
    ("stack([x, x[:1]])", "cat with dim=0", "cat([x, x[:1]], dim=0)"),
    ("cat([x, x[0]])", "with unsqueeze", "cat([x, x[0].unsqueeze(0)])"),
    ("cat([x, x.T])", "reshape them", "cat([x, x.T.reshape(4, 3)])"),
    ("x @ x", "transpose one", "x @ x.T"),
    ("y @ x", ".float()", "y.float() @ x"),
    ("x + y", "with unsqueeze", "x + y.unsqueeze(1)"),
    ("x[4 / 2]", "with int()", "x[int(4 / 2)]"),
    ("x[(y > 0).to(uint8)]", "mask with .bool()", "x[(y > 0).to(uint8).bool()]"),
    ("x[[[0, 1], [1, 2]]]", "x[rows, columns]", "x[[0, 1], [1, 2]]"),
    ("x[0] = x[1, :, None]", "Reshape the values", "x[0] = x[1, :, None].reshape(3); x"),
    ("y /= 2", "x = x / y", "y / 2"),
    ("y.expand(2, 4).add_(y)", ".clone()", "y.expand(2, 4).clone().add_(y)"),
    ("w -= 1", "with no_grad()", "with no_grad(): w -= 1\nw"),
    ("(w * 2).backward()", ".sum()", "(w * 2).sum().backward(); w.grad"),
    ("x.sum().backward()", "requires_grad=True", "x.requires_grad_().sum().backward(); x.grad"),
    ("tensor([1], requires_grad=True)", "write 1.0", "tensor([1.0], requires_grad=True)"),
    ("(w * 2).requires_grad_(False)", ".detach()", "(w * 2).detach()"),
    (
        "loss = (w * w).sum(); loss.backward(); loss.backward()",
        "retain_graph=True to the first",
        "loss = (w * w).sum(); loss.backward(retain_graph=True); loss.backward(); w.grad",
    ),
    (
        "z = w.exp(); z += 1; z.sum().backward()",
        "x = x + y",
        "z = w.exp(); z = z + 1; z.sum().backward(); w.grad",
    ),
    (
        "autograd.grad(w.sum(), [w, model.bias])",
        "allow_unused=True",
        "autograd.grad(w.sum(), [w, model.bias], allow_unused=True)",
    ),
]

# As in QUOTED, with tensors on two devices. `there` is an accelerator.
ELSEWHERE = [
    ("input = x; model.to(there)(input)", "input", "input.to('{}')"),
    ("model(x.to(there))", "model", "model.to('{}')"),
    ("target = y; F.cross_entropy(x.to(there), target)", "target", "target.to('{}')"),
    (f"weight = ones(3, device=there); {WEIGHTED}", "weight", "weight.to('cpu')"),
    ("bias = ones(2, device=there); F.linear(x, ones(2, 3), bias)", "bias", "bias.to('cpu')"),
    (
        "loss_fn = nn.CrossEntropyLoss(ones(3)); loss_fn(x.to(there), y.to(there))",
        "loss_fn",
        "loss_fn.to('{}')",
    ),
    ("index = y.to(there); x[index]", "index", "index.to('cpu')"),
    ("x + ones(3, device=there)", "x", "x.to('{}')"),
]


def run(program, names):
    """The value of the program's last statement."""
    *before, last = ast.parse(program).body
    if not isinstance(last, ast.Expr):
        return exec(program, names)
    exec(compile(ast.Module(before, []), "<cell>", "exec"), names)
    return eval(ast.unparse(last), names)


def after_mistake(mistake, advice, **more):
    """The variables that are left when the mistake has been made, and has drawn the advice."""
    names = {name: getattr(et, name) for name in ("autograd", *et.__all__)}
    names = {name: value for name, value in names.items() if name not in ("int", "float")}
    names |= {name: getattr(data, name) for name in data.__all__}
    names |= {"io": io, "np": np, "F": F, "nn": nn, "optim": optim, "viz": viz, **more}
    exec(SETUP, names)
    with pytest.raises(Exception, match=re.escape(advice)):
        run(mistake, names)
    return names


def assert_is_result(result):
    assert result is not None
    if isinstance(result, et.Tensor) and result.layout is et.strided:
        assert result.isfinite().all()


def follow_quote(mistake, variable, code, **more):
    names = after_mistake(mistake, code, **more)
    exec(f"{variable} = {code}", names)
    assert_is_result(run(ast.unparse(ast.parse(mistake).body[-1]), names))


@pytest.mark.parametrize("row", QUOTED, ids=lambda row: row[0][:80])
def test_the_code_in_a_message_fixes_the_call(row):
    with et.device("sim:1"):  # the fix must also work away from the host
        follow_quote(*row)


@pytest.mark.parametrize(("mistake", "variable", "code"), ELSEWHERE, ids=[r[0] for r in ELSEWHERE])
def test_one_move_brings_the_tensors_together(accelerator, mistake, variable, code):
    with et.device("cpu"):
        follow_quote(mistake, variable, code.format(accelerator), there=accelerator)


@pytest.mark.parametrize(
    ("mistake", "variable"),
    [
        ("x = old; x + new", "x"),
        ("x = old; new * x", "x"),
        ("input = old; model.to('card')(input)", "input"),
        ("weight = old; F.linear(new, weight)", "weight"),
        ("model = older_model; model(new)", "model"),
        ("index = old[0].long(); new[index]", "index"),
        ("x = old; x[new[0].long()]", "x"),
        ("values = old; new.add_(values)", "values"),
    ],
)
def test_a_tensor_on_a_replaced_device_is_told_from_one_on_its_successor(mistake, variable):
    first = et.register_device("card", et.device("sim:0").backend)
    older = {"old": et.ones(2, 3, device=first), "older_model": nn.Linear(3, 2).to(first)}
    new = et.ones(2, 3, device=et.register_device("card", et.device("sim:1").backend))
    after_mistake(mistake, "an older card:0", new=new, **older)
    follow_quote(mistake, variable, f"{variable}.to('card:0')", new=new, **older)


@pytest.mark.parametrize("row", DESCRIBED, ids=lambda row: row[0][:80])
def test_doing_as_a_message_says_gives_a_result(row):
    mistake, advice, remedy = row
    with et.device("sim:1"):
        assert_is_result(run(remedy, after_mistake(mistake, advice)))


@pytest.mark.parametrize("shapes", [((2, 6), (4, 3)), ((2, 3, 4), (2, 4, 3))])
def test_a_reshape_that_would_mix_up_the_examples_is_not_advised(shapes):
    with pytest.raises(ValueError, match="Give one target for each prediction"):
        F.mse_loss(*map(et.ones, shapes))


def test_a_tensor_is_still_a_setting_where_it_can_be_one():
    three, sizes = et.tensor(3), et.tensor([1, 2])
    assert nn.Linear(three, three).weight.shape == (3, 3)
    assert nn.MaxPool2d(sizes)(et.ones(1, 4, 4)).shape == (1, 4, 2)
    assert nn.BCEWithLogitsLoss(et.ones(2, 3)).weight.shape == (2, 3)
    assert nn.Identity(et.ones(2, 3))(5) == 5
