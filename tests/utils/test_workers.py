"""A loader calls what a data set defines, and its workers give the batches that PyTorch's do."""

import gc
import io
import multiprocessing
import random

import numpy as np
import pytest

import edutensor as et
from edutensor.utils import data


def epochs(t):
    d = t.utils.data

    class Stream(d.IterableDataset):
        def __init__(self):
            self.left = list(range(7))

        def __iter__(self):
            while self.left:
                yield self.left.pop()

    class Rows(d.Dataset):
        shift = 0

        def __len__(self):
            return 6

        def __getitem__(self, index):
            return index + self.shift

        def __getitems__(self, indices):
            self.shift += 1
            return [-self[i] for i in indices]

    class Careless(d.Dataset):
        """It changes its examples in place, which a worker forgets at the end of an epoch."""

        def __init__(self):
            self.rows, self.pairs = np.ones((2, 1)), [(np.ones(1), 0), (np.ones(1), 1)]
            self.shape, self.noise = (2, 1), np.random.default_rng(0)

        def __len__(self):
            return 2

        def __getitem__(self, index):
            row, (other, _) = self.rows[index], self.pairs[index]
            row *= 2
            other += 10
            return row + other + self.noise.random()

    def shard(number):
        info = d.get_worker_info()
        info.dataset.left = info.dataset.left[number :: info.num_workers]

    def shift(number):
        d.get_worker_info().dataset.dataset.shift = 100 * (number + 1)

    paired = type("Paired", (d.TensorDataset,), {"__getitems__": lambda self, rows: rows[::-1]})
    loaders = [
        d.DataLoader(Rows(), 4),
        d.DataLoader(d.Subset(Rows(), [5, 1, 2]), 2),
        d.DataLoader(paired(t.ones(3)), 2),
        d.DataLoader(Rows(), None, worker_init_fn=shift),
        d.DataLoader(d.Subset(Rows(), range(6)), 2, num_workers=2, worker_init_fn=shift),
        d.DataLoader(Rows(), 2, num_workers=2, persistent_workers=True),
        d.DataLoader(Stream(), 3, num_workers=2),
        d.DataLoader(Stream(), 3, num_workers=2, worker_init_fn=shard),
        d.DataLoader(Careless(), 1, num_workers=2),
        d.DataLoader(Rows(), 2),
    ]
    loaders[-1].batch_sampler.batch_size = 5
    return [[np.asarray(x).tolist() for _ in range(2) for x in loader] for loader in loaders]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.skipif(
    multiprocessing.get_all_start_methods()[0] != "fork", reason="local classes reach only forks"
)
def test_the_batches_are_pytorchs():
    torch = pytest.importorskip("torch")
    assert epochs(et) == epochs(torch)


class Noise(data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return draws()


def draws():
    return et.rand(()).item(), np.random.rand(), random.random()


def seed_all(seed):
    et.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def test_each_worker_has_streams_of_its_own_which_follow_from_the_programs_seed():
    runs = []
    for _ in range(2):
        et.manual_seed(0)
        loader = data.DataLoader(Noise(), None, num_workers=2)
        runs.append(np.array([*loader, *loader]))
    assert (runs[0] == runs[1]).all()
    assert len(np.unique(runs[0])) == runs[0].size


def test_seeding_a_worker_leaves_the_programs_streams_alone():
    loader = data.DataLoader(
        Noise(), None, num_workers=2, worker_init_fn=seed_all, generator=et.Generator()
    )
    seed_all(1)
    expected = [draws() for _ in range(4)]
    seed_all(1)
    theirs, ours = zip(*[(tuple(batch), draws()) for batch in loader], strict=True)
    assert list(ours) == expected
    assert list(theirs[1::2]) == expected[:2]
    assert data.get_worker_info() is None


def test_a_worker_cannot_write_into_data_that_is_too_large_to_copy_or_close_its_files():
    class Large(Noise):
        def __init__(self):
            self.rows, self.file = np.zeros((4, 2**25), np.uint8), io.StringIO()

        def __getitem__(self, index):
            self.rows[index, 0] = 1

        def __del__(self):
            self.file.close()

    dataset = Large()
    with pytest.raises(ValueError, match="read-only"):
        list(data.DataLoader(dataset, num_workers=1))
    gc.collect()
    assert not dataset.file.closed


def test_a_loaders_batching_cannot_be_changed_unseen():
    with pytest.raises(ValueError, match="batch_size is fixed"):
        data.DataLoader([1, 2]).batch_size = 2
