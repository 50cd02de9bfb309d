"""The examples give PyTorch's logits from the published weights, which these tests download."""

import json
import os
import subprocess
import sys
from pathlib import Path

import matplotlib.cbook
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import edutensor as et

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
PICTURE = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


@pytest.fixture(autouse=True)
def _examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.parametrize("place", ["cpu", "opencl"])
def test_resnet_gives_pytorchs_logits_and_names_the_picture(place):
    import resnet18
    import torch
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetForImageClassification

    shape = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    theirs = ResNetForImageClassification(ResNetConfig(**shape, num_labels=1000)).eval()
    ours, saved = (
        resnet18.pretrained(),
        load_file(*resnet18.model_files(resnet18.WEIGHTS, "model.safetensors")),
    )

    # Both list the same tensors in the same order, but for the shortcut: it is first there.
    def order(key):
        return key.split(".")[3:6:2] if "stages" in key else ["9"] * (
            "classifier" in key
        ), "shortcut" in key

    keys = zip(sorted(theirs.state_dict(), key=order), ours.state_dict(), strict=True)
    theirs.load_state_dict({their_key: saved[key] for their_key, key in keys})
    batch = resnet18.as_input(PICTURE)
    with et.no_grad(), torch.no_grad():
        logits, expected = (
            ours.to(place)(batch.to(place)),
            theirs(torch.tensor(batch.numpy())).logits,
        )
    np.testing.assert_allclose(logits.cpu().numpy(), expected.numpy(), atol=1e-4)
    assert "military uniform" in resnet18.best_guesses(logits[0])


@pytest.mark.parametrize("place", ["cpu", "opencl"])
def test_gpt2_gives_pytorchs_logits_through_its_cache_and_pytorchs_text(place):
    import gpt2
    import torch
    from transformers import GPT2LMHeadModel

    (ours, tokenizer), theirs = gpt2.pretrained(), GPT2LMHeadModel.from_pretrained(gpt2.MODEL)
    ids, cache = tokenizer.encode("A gradient tells each weight which way to move, and").ids, {}
    ours.to(place)
    with et.no_grad(), torch.no_grad():
        expected = theirs(torch.tensor([ids])).logits[0]
        for start, end in ((0, 4), (4, 5), (5, len(ids))):
            logits = ours(et.tensor(ids[start:end], device=place), cache)
            np.testing.assert_allclose(logits.cpu().numpy(), expected[end - 1].numpy(), atol=1e-3)
    text = theirs.generate(torch.tensor([ids]), max_new_tokens=8, do_sample=False)[0].tolist()
    assert ids + list(gpt2.generate(ours, ids, 8, 0)) == text


def test_with_no_network_it_says_what_to_fetch_and_a_folder_then_serves(tmp_path):
    import gpt2

    def run(*options):
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
        command = [sys.executable, EXAMPLES / "gpt2.py", "One, two,", "--tokens", "1", *options]
        return subprocess.run(command, env=offline, capture_output=True, text=True)

    names = ["config.json", "tokenizer.json", "model.safetensors"]
    assert f"hf download {gpt2.MODEL} {' '.join(names)} --local-dir" in run().stderr
    for name in names:
        (tmp_path / name).symlink_to(*gpt2.model_files(gpt2.MODEL, name))
    model, tokenizer = gpt2.pretrained()
    word = tokenizer.decode(list(gpt2.generate(model, tokenizer.encode("One, two,").ids, 1, 0)))
    assert run("--model", tmp_path, "--temperature", "0").stdout == f"One, two,{word}\n"


@pytest.mark.parametrize("name", ["resnet18", "gpt2"])
def test_a_notebook_opens_its_model_in_the_views(name):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", 4)
    NotebookClient(notebook).execute(cwd=EXAMPLES)
    assert json.dumps(notebook).count('class=\\"edutensor-view') >= 3
