"""What the project serves: a tiny model, a text to train it on, and the published distilgpt2."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

import edutensor as et
from edutensor.projects.stages import Folder

_ANIMALS = "fox owl hare crow mole toad"
_SOUNDS = "barked hooted thumped cawed squeaked croaked"
_THINGS = "key plum drum boot"
_STORY = "the {animal} found a {thing} , hid the {thing} and {sound} ."
WORDS = sorted({*f"{_ANIMALS} {_SOUNDS} {_THINGS}".split(), *re.sub(r"{\w+}", "", _STORY).split()})
"""The tiny model's vocabulary. A token is a word's place in this list."""
STORIES = [
    _STORY.format(animal=animal, sound=sound, thing=thing)
    for animal, sound in zip(_ANIMALS.split(), _SOUNDS.split(), strict=True)
    for thing in _THINGS.split()
]


def text() -> et.Tensor:
    """The tokens of 400 short stories. The end of each depends on its start."""
    stories = np.random.default_rng(0).choice(STORIES, 400)
    return et.tensor([WORDS.index(word) for story in stories for word in story.split()])


def fresh_weights(
    layers: int = 2,
    width: int = 32,
    device: str = "cpu",
    spread: float = 0.1,
    words: int = len(WORDS),
) -> dict[str, et.Tensor]:
    """Random weights under GPT-2's names, for a context of 24 tokens. They require gradients."""
    shapes: dict[str, tuple[int, ...]] = {"wte.weight": (words, width), "wpe.weight": (24, width)}
    linears = {
        "attn.c_attn": (1, 3),
        "attn.c_proj": (1, 1),
        "mlp.c_fc": (1, 4),
        "mlp.c_proj": (4, 1),
    }
    norms = ["ln_f", *(f"h.{layer}.ln_{n}" for layer in range(layers) for n in (1, 2))]
    shapes |= {f"{name}.{kind}": (width,) for name in norms for kind in ("weight", "bias")}
    for layer in range(layers):
        for name, (inputs, outputs) in linears.items():
            shapes[f"h.{layer}.{name}.weight"] = inputs * width, outputs * width
            shapes[f"h.{layer}.{name}.bias"] = (outputs * width,)
    weights = {name: spread * et.randn(shape, device=device) for name, shape in shapes.items()}
    for name in norms:
        weights[f"{name}.weight"] += 1
    return {name: x.requires_grad_() for name, x in weights.items()}


def published(folder: Folder) -> tuple[dict[str, et.Tensor], int, Any]:
    """The weights, the number of heads and the tokenizer of a GPT-2 that lies in a folder."""
    from tokenizers import Tokenizer

    heads = json.loads(Path(folder, "config.json").read_bytes())["n_head"]
    saved = et.load(Path(folder, "model.safetensors"))
    weights = {name.removeprefix("transformer."): x for name, x in saved.items()}
    return weights, heads, Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
