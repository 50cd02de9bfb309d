"""torchvision and torchinfo, as courses use them."""

import struct
from functools import partial

import numpy as np
import torch
import torchinfo
from cases import DEVICE, FOLDER, filled, main
from PIL import Image
from torchvision import datasets, models, transforms, tv_tensors, utils
from torchvision.transforms import InterpolationMode, v2

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 20, 26, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS[0])
BYTES = torch.tensor(PIXELS).permute(0, 3, 1, 2)
FLOATS = BYTES.contiguous() / 255
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC

TRANSFORMS = {
    "Resize": [
        [11],
        [(31, 9), BICUBIC],
        [9, InterpolationMode.NEAREST],
        [9, BILINEAR, None, False],
    ],
    "CenterCrop": [[12], [30]],
    "Pad": [[2], [3, 0, "reflect"], [3, 0, "symmetric"], [1, 0, "edge"]],
    "Grayscale": [[]],
    "FiveCrop": [[8]],
    "RandomCrop": [[16, 2]],
    "RandomResizedCrop": [[12]],
    "RandomHorizontalFlip": [[1]],
    "RandomVerticalFlip": [[]],
    "RandomRotation": [[40], [40, BILINEAR, True], [(90, 90)]],
    "RandomAffine": [[20, (0.1, 0.2), (0.8, 1.2), 10, BILINEAR]],
    "RandomPerspective": [[0.5, 1]],
    "ColorJitter": [[0.4, 0.4, 0.4, 0.2]],
    "GaussianBlur": [[5]],
    "ElasticTransform": [[20.0, 2.0]],
    "RandomInvert": [[1]],
    "RandomAdjustSharpness": [[2, 1]],
    "RandomAutocontrast": [[1]],
}


def transformed(module, name):
    inputs = [PICTURE, FLOATS[0].to(DEVICE if name in ("Resize", "RandomAffine") else "cpu")]
    return [getattr(module, name)(*args)(x) for args in TRANSFORMS[name] for x in inputs]


def policies(module):
    kinds = module.AutoAugment, module.RandAugment, module.TrivialAugmentWide
    return [kind()(x) for kind in kinds for x in [PICTURE, *BYTES]]


def conversions():
    normalize = transforms.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])
    old = transforms.Compose([transforms.ToTensor(), normalize, transforms.RandomErasing(1)])
    new = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    image = new(PICTURE)
    return (
        [old(PICTURE), transforms.PILToTensor()(PICTURE), transforms.ToPILImage()(FLOATS[0])],
        [image, image + 1, image.clone(), image.to(DEVICE), v2.Normalize([0.5], [0.2])(image)],
        [v2.ToDtype(kind, scale=True)(BYTES) for kind in (torch.int16, torch.float64)],
        [v2.ToPILImage()(image), v2.ToPureTensor()(image), v2.RandomErasing(1)(image)],
        [v2.Resize(9, mode)(BYTES[0]) for mode in (BILINEAR, BICUBIC)],
        repr(image[:1, :1, :2].as_subclass(tv_tensors.Image)),
    )


def boxes_and_masks():
    boxes = tv_tensors.BoundingBoxes([[2, 3, 12, 15]], format="XYXY", canvas_size=(20, 26))
    sample = {"image": tv_tensors.Image(FLOATS[0]), "boxes": boxes, "name": "kept"}
    sample["mask"] = tv_tensors.Mask(BYTES[0, 0] > 99)
    steps = v2.RandomHorizontalFlip(1), v2.Resize((10, 13)), v2.SanitizeBoundingBoxes(1, 1, None)
    return v2.Compose(steps)(sample), utils.draw_bounding_boxes(BYTES[0], boxes, colors="red")


def mixed_batches():
    """Their weights come from a Beta distribution, so only what holds for any draw is kept."""
    mixed = [kind(num_classes=6)(FLOATS, torch.arange(6)) for kind in (v2.MixUp, v2.CutMix)]
    return [(x.mean(), y.sum(0)) for x, y in mixed], v2.AugMix()(BYTES[0]).shape


def data_sets():
    raw = FOLDER / "MNIST" / "raw"
    raw.mkdir(parents=True, exist_ok=True)
    for part in ("train", "t10k"):
        images = struct.pack(">4i", 2051, 6, 20, 26) + PIXELS[..., 0].tobytes()
        (raw / f"{part}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i6B", 2049, 6, *range(6)))
    for n, pixels in enumerate(PIXELS):
        (folder := FOLDER / "pets" / ("cat", "dog")[n % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{n}.png")
    as_floats = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    digits = datasets.MNIST(FOLDER, download=True, transform=transforms.ToTensor())
    sets = digits, datasets.ImageFolder(FOLDER / "pets", as_floats)
    sets += (datasets.FakeData(4, (3, 8, 8), transform=as_floats),)
    return [list(torch.utils.data.DataLoader(data, 4)) for data in sets], digits.targets


def grids():
    utils.save_image(FLOATS, FOLDER / "grid.png", nrow=4)
    scaled = utils.make_grid(FLOATS[:, :1].to(DEVICE) * 3 - 1, 3, 1, True, scale_each=True)
    return utils.make_grid(list(BYTES)), scaled, Image.open(FOLDER / "grid.png")


def classified(name, side=64):
    model = filled(models.get_model(name, num_classes=5)).to(DEVICE).eval()
    with torch.no_grad():
        return model(v2.Resize((side, side))(FLOATS[:1]).to(DEVICE))


def weights_from_a_file():
    """The first run saves them where published weights are cached, and the second loads those."""
    torch.hub.set_dir(FOLDER)
    weights = models.SqueezeNet1_1_Weights.DEFAULT
    path = FOLDER / "checkpoints" / weights.url.rpartition("/")[2]
    if not path.exists():
        path.parent.mkdir()
        torch.save(filled(models.squeezenet1_1()).state_dict(), path)
    model = models.squeezenet1_1(weights=weights).to(DEVICE).eval()
    return model(weights.transforms()(PICTURE)[None].to(DEVICE))


def fine_tuned():
    model = models.resnet18().requires_grad_(False)
    model.fc = torch.nn.Linear(512, 6)
    model.layer4[1].requires_grad_(True)
    optimizer, losses = torch.optim.SGD(filled(model).to(DEVICE).parameters(), 0.001), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            model(FLOATS.to(DEVICE)), torch.arange(6).to(DEVICE)
        )
        loss.backward()
        optimizer.step()
        losses.append(loss)
    return losses


def summarised():
    model = models.mobilenet_v3_small().to(DEVICE)
    return str(torchinfo.summary(model, (1, 3, 32, 32), verbose=0, device=DEVICE))


CASES = {
    f.__name__: f
    for f in (
        conversions,
        boxes_and_masks,
        mixed_batches,
        data_sets,
        grids,
        weights_from_a_file,
        fine_tuned,
        summarised,
    )
}
for version, module in (("v1", transforms), ("v2", v2)):
    CASES |= {f"{version}.{name}": partial(transformed, module, name) for name in TRANSFORMS}
    CASES[f"{version}.policies"] = partial(policies, module)
for name in ("resnet18", "mobilenet_v3_small", "efficientnet_b0", "shufflenet_v2_x0_5"):
    CASES[name] = partial(classified, name)

if __name__ == "__main__":
    main(CASES)
