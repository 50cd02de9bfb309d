from collections import Counter

import pytest

import edutensor as et
from edutensor.utils import data
from tests.nn.pytorch import assert_same, torch


@pytest.mark.parametrize(
    "source",
    [
        "DataLoader(rows, 3, num_workers=0, pin_memory=False, drop_last=True)",
        "DataLoader(rows, batch_sampler=BatchSampler(SequentialSampler(rows), 3, False))",
        "DataLoader(rows, None, sampler=[4, 1])",
        "DataLoader(ConcatDataset([rows, Subset(rows, [2, 0])]) + rows, 4)",
        "DataLoader(Stream(), 2)",
        "DataLoader(Stream(), 2, drop_last=True, collate_fn=sum)",
    ],
)
def test_a_loader_gives_pytorchs_batches(source):
    def batches(library):
        class Stream(library.utils.data.IterableDataset):
            def __iter__(self):
                return iter(range(5))

            def __len__(self):
                return 5

        rows = library.utils.data.TensorDataset(library.arange(7))
        loader = eval(source, vars(library.utils.data) | {"rows": rows, "Stream": Stream})
        return [len(loader), *loader]

    assert_same(batches(et), batches(torch))


def test_random_samplers_draw_what_they_are_asked_for():
    assert (
        sorted(data.RandomSampler(range(9))) == list(range(9)) != list(data.RandomSampler(range(9)))
    )
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    assert set(Counter(data.RandomSampler(range(4), num_samples=8)).values()) == {2}
    counts = Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert (counts[1], counts[2]) == (0, pytest.approx(3000, abs=100))
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_hints_change_no_batch():
    def epoch(**hints):
        et.manual_seed(0)
        return [x.tolist() for x in data.DataLoader(range(9), 2, True, **hints)]

    assert epoch() == epoch(
        num_workers=4, pin_memory=True, persistent_workers=True, prefetch_factor=2
    )
