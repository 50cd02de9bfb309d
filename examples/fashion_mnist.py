"""Train a small convolutional network on Fashion-MNIST, and report its accuracy on the test set.

    python examples/fashion_mnist.py FOLDER --device opencl

FOLDER holds the data set's four IDX files. Those of MNIST work too.
"""

import argparse

from tqdm.auto import tqdm

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn, optim
from edutensor.utils.data import DataLoader, TensorDataset


def network() -> nn.Module:
    """Each convolution keeps the image's size, and each pooling halves it: 28, 14, 7."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),  # after the pooling it gives the same numbers, for a quarter of the work
        nn.Conv2d(16, 32, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 64),
        nn.ReLU(),
        nn.Linear(64, 10),
    )


def batches(folder: str, train: bool, limit: int | None) -> DataLoader[tuple[et.Tensor, ...]]:
    """The data stays on the host, and the loop sends one batch at a time to the device."""
    images, labels = et.datasets.mnist(folder, train, device="cpu")
    return DataLoader(TensorDataset(images[:limit], labels[:limit]), 64, shuffle=train)


@et.no_grad()
def accuracy(
    model: nn.Module, loader: DataLoader[tuple[et.Tensor, ...]], device: et.Device
) -> float:
    """The share of the images whose highest score is their label's."""
    right = sum((model(x.to(device)).argmax(1) == y.to(device)).sum().item() for x, y in loader)
    return float(right / len(loader.dataset))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="the folder with the four IDX files")
    parser.add_argument("--device", help="where to train (default: the best device there is)")
    parser.add_argument("--epochs", type=int, default=2, help="passes over the data (default: 2)")
    parser.add_argument("--limit", type=int, help="use only so many images of each set")
    parser.add_argument("--save", metavar="FILE", help="write the trained weights here")
    args = parser.parse_args()
    if args.epochs < 1 or (args.limit is not None and args.limit < 1):
        parser.error("--epochs and --limit must be 1 or more")
    try:
        device = et.device(args.device) if args.device else et.best_device()
        training, test = (batches(args.folder, train, args.limit) for train in (True, False))
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))

    et.manual_seed(0)
    model = network().to(device)
    optimizer = optim.Adam(model.parameters(), lr=5e-3)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * len(training))
    for epoch in range(1, args.epochs + 1):
        progress = tqdm(training, f"epoch {epoch} of {args.epochs}", unit="batch")
        for images, labels in progress:
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            progress.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)

    if args.save:
        et.save(model.state_dict(), args.save)
    score = accuracy(model, test, device)
    print(f"Accuracy on {len(test.dataset):,} test images, on {device}: {score:.2%}")


if __name__ == "__main__":
    main()
