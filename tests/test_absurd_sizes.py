"""What could never fit is refused before the work starts. A child process tries each, under a cap.

The child may use little processor time, so a refusal that comes only after the work ends it.
"""

import json
import subprocess
import sys

import pytest

CHILD = """
import io, json, resource, sys
from collections import UserList, deque
import numpy as np
import edutensor as et
import edutensor.nn.functional as F
from edutensor.utils.data import DataLoader, random_split

def nested(depth, wrap=lambda x: [x], data=0):
    for _ in range(depth):
        data = wrap(data)
    return data

def loop(outer, times=1):
    outer.extend([outer] * times)
    return outer

x, huge = et.ones(3), et.ones(1).expand(10**6, 10**6)
row = et.ones(10**6, device="sim:0")
save = lambda data: et.save(data, io.BytesIO())
cap, lines = json.loads(sys.argv[1])
with open("/proc/self/statm") as pages:
    used = int(pages.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_AS, (used + cap, used + cap))
for line in lines:
    try:
        print("result:", tuple(eval(line).shape), flush=True)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
"""
NO_ROOM = "OutOfMemoryError: The host has too little memory to prepare"
FULL = "OutOfMemoryError: cpu is out of memory"
EXPECTED = {
    "et.tensor(range(10**12))": f"{NO_ROOM} 1,000,000,000,000 values",
    "et.tensor(range(10**30, 0, -2))": f"{NO_ROOM} 500,000,000,000,000,000,000,000,000,000 v",
    "et.tensor(range(10**8))": NO_ROOM,  # the machine could, but the cap forbids it
    "et.tensor([[0] * 10**5] * 10**5)": f"{NO_ROOM} 10,000,000,000 values",
    "et.tensor([[0] * 10**5] * 10**5, dtype='uint8', device='sim:0')": NO_ROOM,
    "et.tensor([[[]] * 10**5] * 10**5)": NO_ROOM,
    "et.tensor([1, range(10**12)])": NO_ROOM,
    "et.tensor([[0], [[0] * 10**5] * 10**5])": NO_ROOM,
    "et.tensor(nested(50, lambda x: (x, x)))": NO_ROOM,
    "et.tensor([np.zeros(10**6)] * 10**6)": NO_ROOM,
    "et.tensor([row[:] for _ in range(10**4)])": NO_ROOM,
    "et.tensor([huge])": NO_ROOM,
    "et.tensor(np.broadcast_to(np.uint16(1), huge.shape))": NO_ROOM,
    "et.tensor(np.broadcast_to(np.array(None), huge.shape))": NO_ROOM,
    "et.tensor(np.broadcast_to(1.0, huge.shape))": FULL,
    "x[range(10**12)]": NO_ROOM,
    "et.sparse_coo_tensor([range(10**12)], [1.0])": NO_ROOM,
    "et.tensor(loop([]))": "DataError: This data has a list that contains itself",
    "et.tensor([[1, 2], loop([1])])": "contains itself",
    "et.tensor(loop(deque(), 2))": "contains itself",
    "et.tensor(loop(UserList(), 2))": "contains itself",
    "et.tensor(nested(600))": "DataError: These lists are nested more than 64 deep",
    "et.tensor(nested(10**4))": "nested more than 64 deep",
    "et.tensor(nested(65))": "nested more than 64 deep",
    "et.tensor(nested(64))": f"result: {(1,) * 64}",
    "et.tensor([[0] * 1000] * 1000)": "result: (1000, 1000)",
    "huge.tolist()": NO_ROOM,
    "row.expand(10**6, -1).tolist()": NO_ROOM,
    "et.ones(10**12, 0).tolist()": NO_ROOM,
    "et.zeros(range(10**12))": "RuntimeError: A tensor has at most 64 axes",
    "x.reshape(range(10**12))": "at most 64 axes",
    "et.zeros([1] * 64)": f"result: {(1,) * 64}",
    "et.arange(10**12)": FULL,
    "et.eye(10**6)": FULL,
    "et.randperm(10**12)": FULL,
    "et.randn(2 * 10**8)": NO_ROOM,  # the tensor fits, and the draws in float64 do not
    "huge.uniform_()": NO_ROOM,
    "huge.normal_()": NO_ROOM,
    "et.multinomial(x, 10**12, True)": NO_ROOM,
    "et.multinomial(huge, 1)": NO_ROOM,
    "F.dropout(huge)": NO_ROOM,
    "F.one_hot(x.long(), 10**12)": FULL,
    "et.nn.Linear(10**6, 10**6)": FULL,
    "et.zeros(10**12, 2, layout=et.sparse_csr)": FULL,
    "et.datasets.spirals(10**12)": NO_ROOM,
    "random_split(range(10**12), [0.5, 0.5])": NO_ROOM,
    "next(iter(DataLoader(range(10**12), shuffle=True)))": NO_ROOM,
    "next(iter(DataLoader(range(10**12), 10**12)))": NO_ROOM,
    "next(iter(DataLoader(range(10**12), 4)))": "result: (4,)",
    "save([[0] * 10**5] * 10**5)": "ValueError: This cannot be saved: its names and plain data",
    "save(nested(50, lambda x: {'a': x, 'b': x}))": "its names and plain data",
    "save(nested(600))": "nested too deeply",
    "save({'a': loop([1])})": "contains itself",
    "save(huge)": "OutOfMemoryError",
}


@pytest.fixture(scope="module")
def outcomes():
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on a process's memory")
    command = [sys.executable, "-c", CHILD, json.dumps([2**30, list(EXPECTED)])]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert child.stderr == ""
    return dict(zip(EXPECTED, child.stdout.splitlines(), strict=False))


@pytest.mark.parametrize("line", EXPECTED)
def test_it_is_refused_by_its_cause(outcomes, line):
    assert EXPECTED[line] in outcomes.get(line, "The child died here, or before.")
