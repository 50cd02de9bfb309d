"""Name what a picture shows, with a ResNet-18 that was trained on ImageNet.

    python examples/resnet18.py PICTURE

The layers have the names that the published weights have, so `load_state_dict` takes the file.
"""

import argparse
import json

import numpy as np
from PIL import Image, ImageOps
from published import model_files

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn

WEIGHTS = "timm/resnet18.a1_in1k"
LABELS = "microsoft/resnet-50"  # the weights come without class names, and this model lists them


class Block(nn.Module):
    """Two convolutions, and a way around them on which gradients travel undiminished."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = None
        if stride > 1:  # the way around must change the shape too
            shrink = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shrink, nn.BatchNorm2d(outputs))

    def forward(self, x: et.Tensor) -> et.Tensor:
        change = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(change + (self.downsample(x) if self.downsample else x))


class ResNet18(nn.Module):
    """Each stage after the first halves the picture's sides and doubles its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, stride=2), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256, stride=2), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512, stride=2), Block(512, 512))
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: et.Tensor) -> et.Tensor:
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def pretrained(weights: str = WEIGHTS) -> ResNet18:
    model = ResNet18()
    model.load_state_dict(et.load(*model_files(weights, "model.safetensors")))
    return model.eval()


def as_input(picture: str) -> et.Tensor:
    """The middle of a picture as a batch of one, scaled as the training pictures were."""
    upright = ImageOps.exif_transpose(Image.open(picture)).convert("RGB")
    pixels = et.tensor(np.asarray(ImageOps.fit(upright, (224, 224)))) / 255
    mean, deviation = et.tensor([0.485, 0.456, 0.406]), et.tensor([0.229, 0.224, 0.225])
    return ((pixels - mean) / deviation).permute(2, 0, 1)[None]


def best_guesses(logits: et.Tensor, labels: str = LABELS) -> dict[str, float]:
    """The five likeliest classes of one picture, with their probabilities."""
    names = json.loads(model_files(labels, "config.json")[0].read_bytes())["id2label"]
    chances, classes = logits.softmax(0).topk(5)
    return {names[str(n)]: p for n, p in zip(classes.tolist(), chances.tolist(), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", help="a photograph, such as a JPEG or PNG file")
    parser.add_argument("--weights", default=WEIGHTS, help="a name, or a folder (%(default)s)")
    parser.add_argument("--labels", default=LABELS, help="a name, or a folder (%(default)s)")
    parser.add_argument("--device", default="cpu", help="where to run (%(default)s)")
    args = parser.parse_args()
    try:
        batch = as_input(args.picture).to(args.device)
        with et.no_grad():
            logits = pretrained(args.weights).to(args.device)(batch)
        guesses = best_guesses(logits[0], args.labels)
    except (OSError, ValueError, RuntimeError) as error:
        parser.error(str(error))
    for name, chance in guesses.items():
        print(f"{chance:6.1%}  {name}")


if __name__ == "__main__":
    main()
