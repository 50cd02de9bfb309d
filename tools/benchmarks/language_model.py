"""Text from the published distilgpt2, through the real `transformers`.

That package imports either PyTorch or edutensor as `torch`, so each contender has a process of its
own. The prompt is one token, so every call of the model is for one new token.
"""

import contextlib
import json
import subprocess
import sys

from tools.benchmarks.race import Contender

TOKENS = 24


@contextlib.contextmanager
def generating(library, device):
    command = [sys.executable, "-m", __name__, library, device]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def step():
            print(file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        yield Contender(step)


def _serve(library, device):
    """For each line of input, generate the text and print its tokens."""
    sys.modules["torchvision"] = None  # The one that the tests install does not load with PyTorch.
    if library == "edutensor":
        import edutensor

        edutensor.compat.install()
    import torch
    from transformers import AutoModelForCausalLM, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(device)
    prompt = torch.tensor([[464]], device=device)  # "The"
    for _ in sys.stdin:
        text = model.generate(prompt, min_new_tokens=TOKENS, max_new_tokens=TOKENS)
        print(text.tolist(), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
