"""Programs with the mistakes that students make, and healthy ones that resemble them."""

import math

import edutensor as et
from edutensor import nn, optim
from edutensor.nn import functional as F
from edutensor.utils.data import DataLoader, TensorDataset
from tests.viz import models

DEVICE = "sim:0"


def setting(model=None, device=DEVICE):
    et.manual_seed(0)
    model = (model or models.mlp()).to(device)
    x, y = et.rand(32, 64).to(device), et.randint(10, (32,)).to(device)
    return model, optim.SGD(model.parameters(), 0.1), x, y


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def log_of_zero(steps=3, at=0):
    model, optimizer, x, y = setting(device="cpu")
    with et.record() as rec:
        for step in range(steps):
            p = model(x * (1e4 if step >= at else 1)).softmax(1)
            logs = p.log()
            update(optimizer, -(F.one_hot(y, 10) * logs).sum())
    return rec


def diverging():
    model, _, x, _ = setting(nn.Sequential(nn.Linear(64, 8), nn.Linear(8, 1)), "cpu")
    optimizer = optim.SGD(model.parameters(), 10.0)
    with et.record() as rec:
        for _ in range(12):
            update(optimizer, F.mse_loss(model(x), x[:, :1]))
    return rec


def nan_weight():
    model = models.Transformer()
    model.blocks[1].mlp[2].weight.data[0, 0] = math.nan
    return models.training_step(model, et.randint(50, (4, 16)), et.randint(50, (64,)), "cpu", 2)


def missing_value():
    model, optimizer, x, y = setting(device="cpu")
    x[3, 5] = math.nan
    with et.record() as rec:
        for _ in range(2):
            update(optimizer, F.cross_entropy(model(x), y))
    return rec


def root_of_zero():
    w = et.zeros(4, requires_grad=True)
    with et.record() as rec:
        (w * w).sum().sqrt().backward()
    return rec


def attending(diagonal=1):
    w = et.randn(8, 8, requires_grad=True)
    with et.record() as rec:
        mask = et.full((8, 8), -math.inf).triu(diagonal)
        scores = (w @ w.T).masked_fill(w > 9, -math.inf) + mask
        (scores.softmax(-1) @ w).sum().backward()
    return rec


def dead_relu():
    model, optimizer, x, y = setting()
    model[0].bias.data.fill_(-100)
    with et.record() as rec:
        for _ in range(2):
            update(optimizer, F.cross_entropy(model(x), y))
    return rec


def clearing(clear, every=1, clip=False):
    model, optimizer, x, y = setting()
    with et.record() as rec:
        for batch in range(1, 3 * every + 1):
            F.cross_entropy(model(x), y).backward()
            if batch % every == 0:
                if clip:
                    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                clear(model)
    return rec


def deep(activation, gain, last_gain=None):
    et.manual_seed(0)
    model = nn.Sequential(*(x for _ in range(20) for x in (nn.Linear(32, 32), activation())))
    for layer in model[::2]:
        nn.init.normal_(layer.weight, std=gain / 32**0.5)
    if last_gain:
        model[-2].weight.data.mul_(last_gain)
    x = et.randn(8, 32)
    with et.record() as rec:
        F.mse_loss(model(x), x).backward()
    return rec


def evaluating_with_a_graph():
    (model, _, x, y), total = setting(), 0
    with et.record() as rec:
        for _ in range(4):
            total += F.cross_entropy(model(x), y)
    return rec


def keeping(keep):
    (model, optimizer, x, y), losses = setting(), []
    with et.record() as rec:
        for _ in range(4):
            loss = F.cross_entropy(model(x), y)
            update(optimizer, loss)
            losses.append(keep(loss))
    return rec


def summing_losses():
    (model, optimizer, x, y), total = setting(), 0
    with et.record() as rec:
        for _ in range(4):
            update(optimizer, loss := F.cross_entropy(model(x), y))
            total += loss
    return rec


def hooked(kind):
    (model, optimizer, x, y), kept = setting(), []
    if kind == "forward":
        model[1].register_forward_hook(lambda module, args, out: kept.append(out))
    elif kind == "backward":
        model[1].register_full_backward_hook(lambda module, into, out: kept.append(out[0]))
    elif kind == "clone":
        model[0].weight.register_hook(lambda grad: kept.append(grad.clone()))
    else:
        model[0].weight.register_hook(lambda grad: grad.clamp(-1, 1))
    with et.record() as rec:
        for _ in range(4):
            update(optimizer, F.cross_entropy(model(x), y))
    return rec


def counting_one_by_one():
    (model, _, x, y), correct = setting(), 0
    with et.record() as rec, et.no_grad():
        for guess, label in zip(model(x).argmax(1), y, strict=True):
            correct += (guess == label).item()
    return rec


def numpy_doubles():
    model, _, x, _ = setting(device="cpu")
    means = x.numpy().astype("float64").mean(0)
    with et.record() as rec:
        h = x - et.from_numpy(means)
        h = h * x
        h + model[0].weight
    return rec


def everything():
    model, optimizer, x, y = setting()
    model[0].bias.data.fill_(-100)
    x, kept = x.cpu(), []
    with et.record() as rec:
        for _ in range(3):
            logits = model(x.to(DEVICE))
            update(optimizer, F.cross_entropy(logits, y))
            kept.append(model(x[:16].to(DEVICE) * 2))
            [row.sum().item() for row in logits[:5]]
        spread = (logits - 100).sqrt()
        spread + et.ones(10, dtype=et.float64, device=DEVICE)
    return rec


def gan():
    et.manual_seed(0)
    maker = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 64), nn.Tanh()).to(DEVICE)
    judge = nn.Sequential(nn.Linear(64, 32), nn.LeakyReLU(), nn.Linear(32, 1)).to(DEVICE)
    making, judging = optim.Adam(maker.parameters()), optim.Adam(judge.parameters())
    loss = F.binary_cross_entropy_with_logits
    with et.record() as rec:
        for _ in range(3):
            real, ones = et.rand(16, 64).to(DEVICE), et.ones(16, 1).to(DEVICE)
            fake = maker(et.randn(16, 8, device=DEVICE))
            update(judging, a := loss(judge(real), ones) + loss(judge(fake.detach()), 1 - ones))
            update(making, b := loss(judge(fake), ones))
            f"{a.item()} {b.item()}"
    return rec


def mixed(dtype, scale=2.0**16):
    model, optimizer, x, y = setting()
    scaler = et.amp.GradScaler("cpu", init_scale=scale, enabled=dtype is et.float16)
    with et.record() as rec:
        for _ in range(3):
            with et.autocast("sim", dtype=dtype):
                loss = F.cross_entropy(model(x), y)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
    return rec


def epochs():
    model, optimizer, x, y = setting(nn.Sequential(nn.Dropout(0.1), models.mlp()))
    loader, guesses = DataLoader(TensorDataset(x.cpu(), y.cpu()), batch_size=8), []
    with et.record() as rec:
        for _ in range(2):
            for rows, labels in loader:
                loss = F.cross_entropy(model(rows.to(DEVICE)), labels.to(DEVICE))
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                loss.item()
        with et.no_grad():
            for rows, labels in loader:
                guesses.append(model(rows.to(DEVICE)).argmax(1))
                (guesses[-1] == labels.to(DEVICE)).sum().item()
    return rec


def captured():
    model, optimizer, x, y = setting()

    @et.capture
    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        update(optimizer, loss)
        return loss

    with et.record() as rec:
        for _ in range(7):
            step(x, y).item()
    return rec


def lbfgs():
    model, _, x, y = setting()
    optimizer = optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        return loss

    with et.record() as rec:
        optimizer.step(closure)
    return rec


def recurrent():
    cell, x, states = nn.Linear(64, 64), et.rand(32, 64), []
    with et.record() as rec:
        for _ in range(5):
            x = cell(x).tanh()
            states.append(x)
    return rec


def lstm():
    model, x = nn.LSTM(8, 16), et.randn(6, 16, 8)
    with et.record() as rec:
        _out, (_h, _c) = model(x)
    return rec


def halved():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)).half(), et.randn(4, 8).half()
    with et.record() as rec:
        model(x)
    return rec


def masked_away():
    x = et.tensor([1.0, math.nan, -1.0])
    with et.record() as rec:
        x.nan_to_num().sum(), et.where(x > 0, x.log(), 0.0)
    return rec
