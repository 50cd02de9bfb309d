"""`edutensor demo`: train the digits classifier on every device, and save one step to look at.

The seed is the same each time and random numbers come from the host, so every device does the
same run.
"""

import argparse
import sys
import time
from pathlib import Path

from tqdm import tqdm

import edutensor as et
from edutensor import nn
from edutensor.plugin import DeviceError

EPOCHS = 20
BATCH = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        action="append",
        help="train on this device only; may be repeated (default: on every device)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("edutensor-demo.html"),
        help="where to write the step-through (default: %(default)s)",
    )


def classifier(device: et.Device) -> tuple[nn.Module, et.optim.Optimizer]:
    et.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)).to(device)
    return model, et.optim.Adam(model.parameters(), lr=0.01)


def train_step(
    model: nn.Module,
    optimizer: et.optim.Optimizer,
    images: et.Tensor,
    labels: et.Tensor,
    device: et.Device,
) -> float:
    batch = images.to(device)
    target = labels.to(device)
    scores = model(batch)
    loss = nn.functional.cross_entropy(scores, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return float(loss)


def accuracy_after_training(device: et.Device) -> float:
    """The accuracy on the held-out digits of a classifier that is trained on this device."""
    model, optimizer = classifier(device)
    images, labels = et.datasets.digits(train=True)
    with tqdm(range(EPOCHS), str(device), unit="epoch", leave=False) as epochs:
        for _ in epochs:
            for rows in et.randperm(len(images)).split(BATCH):
                loss = train_step(model, optimizer, images[rows], labels[rows], device)
            epochs.set_postfix(loss=f"{loss:.3f}")
    images, labels = et.datasets.digits(train=False, device=device)
    with et.no_grad():
        return float((model(images).argmax(1) == labels).float().mean())


def save_one_step(device: et.Device, path: Path) -> None:
    model, optimizer = classifier(device)
    images, labels = (x[:BATCH] for x in et.datasets.digits(train=True))
    with et.record() as recording:
        train_step(model, optimizer, images, labels, device)
    et.viz.graph(recording).at(0).save(path)


def run(args: argparse.Namespace) -> int:
    if args.output.suffix != ".html" or not args.output.parent.is_dir():
        raise OSError(f"--output must be an .html file in a folder that exists: {args.output}")
    devices = [et.device(name) for name in args.device] if args.device else et.devices()
    working = []
    print(f"Training a 64-32-10 network on handwritten digits, {EPOCHS} epochs on each device.")
    with et.device("cpu"):
        for device in devices:
            start = time.perf_counter()
            try:
                accuracy = accuracy_after_training(device)
            except DeviceError as error:
                print(f"{device!s:<10} failed: {error}", file=sys.stderr)
                continue
            seconds = time.perf_counter() - start
            print(
                f"{device!s:<10} {accuracy:6.1%} of held-out digits  {seconds:5.1f} s", flush=True
            )
            working.append(device)
        if working:
            shown = et.best_device() if et.best_device() in working else working[-1]
            save_one_step(shown, args.output)
            print(f"Open {args.output} in a browser to step through one training step on {shown}.")
    return 0 if working == devices else 1
