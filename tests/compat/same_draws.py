"""Runs a program so that both libraries meet the same weights and the same random draws.

    same_draws.py TAPE PROGRAM [ARGS]

Under PyTorch it writes them to the tape. Under edutensor it puts the tape's in place of its own.
"""

import pickle
import runpy
import sys
from pathlib import Path

import torch

path, sys.argv = Path(sys.argv[1]), sys.argv[2:]
is_pytorch = torch.__name__ == "torch"
tape = [] if is_pytorch else pickle.loads(path.read_bytes())


def shared(x):
    if is_pytorch:
        tape.append(x.detach().numpy().copy())
        return x
    theirs = torch.tensor(tape.pop(0), device=x.device)
    assert (theirs.shape, theirs.dtype) == (x.shape, x.dtype)
    return theirs


def then(owner, name, change):
    """Change what a function gives, when the program or a loader calls it."""
    function = getattr(owner, name)

    def call(*args, **kwargs):
        result = function(*args, **kwargs)
        is_wanted = name[0] == "_" or sys._getframe(1).f_code.co_filename == sys.argv[0]
        return change(result, *args) if is_wanted else result

    setattr(owner, name, call)


def share_weights(_, optimizer, *args):
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.data.copy_(shared(parameter))


for name in ("rand", "randn", "randn_like", "randint", "multinomial"):
    then(torch, name, lambda x, *_: shared(x))
then(torch.distributions.Categorical, "sample", lambda x, *_: shared(x))
then(
    torch.utils.data.RandomSampler,
    "__iter__",
    lambda rows, _: iter(shared(torch.tensor(list(rows))).tolist()),
)
then(torch.optim.Optimizer, "__init__", share_weights)
runpy.run_path(sys.argv[0], run_name="__main__")
if is_pytorch:
    path.write_bytes(pickle.dumps(tape))
assert is_pytorch or not tape
