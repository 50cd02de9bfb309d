import collections

import numpy as np
import pytest

import edutensor as et
from edutensor.utils.data import DataLoader, Dataset, Subset, TensorDataset, random_split


def numbers(device=None):
    return TensorDataset(et.arange(10.0, device=device)[:, None] * 2, et.arange(10, device=device))


def labels(loader):
    return [y.tolist() for _, y in loader]


def test_batches_come_in_order_on_the_datas_device(device):
    loader = DataLoader(numbers(device), 4)
    assert labels(loader) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert [x.device for x in next(iter(loader))] == [device, device]
    assert len(loader) == 3


def test_a_bundled_data_set_is_loaded_by_example():
    assert [x.shape for x, _ in DataLoader(et.datasets.moons(5), 3)] == [(3, 2), (2, 2)]


def test_a_short_last_batch_can_be_dropped():
    loader = DataLoader(numbers(), 4, drop_last=True)
    assert len(loader) == len(list(loader)) == 2


def test_shuffling_keeps_examples_whole_and_differs_by_epoch_but_not_by_run(device):
    def epochs(place):
        generator = et.Generator().manual_seed(3)
        loader = DataLoader(numbers(place), 10, shuffle=True, generator=generator)
        return [[part.tolist() for part in batch] for _ in range(2) for batch in loader]

    (x, first), (_, second) = epochs(device)
    assert x == [[2 * label] for label in first]
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))
    assert epochs(device) == epochs("cpu")


def test_writing_to_a_batch_leaves_the_data_alone():
    data = numbers()
    next(iter(DataLoader(data, 10)))[0].zero_()
    assert data[9][0].tolist() == [18]


def test_a_subclass_that_changes_its_examples_is_asked_for_each():
    class Shifted(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, y.item() + 100

    assert labels(DataLoader(Subset(Shifted(*numbers().tensors), [7, 1]), 2)) == [[107, 101]]


def test_a_sampler_gives_the_order_and_a_collate_function_the_batch():
    loader = DataLoader(numbers(), 2, sampler=[9, 0, 4], collate_fn=len)
    assert list(loader) == [2, 1]
    assert len(loader) == 2
    assert labels(DataLoader(numbers(), 2, sampler=et.tensor([9, 0, 4]))) == [[9, 0], [4]]


@pytest.mark.parametrize(("lengths", "sizes"), [([7, 3], [7, 3]), ([0.35, 0.35, 0.3], [4, 3, 3])])
def test_a_split_deals_out_every_example_once(lengths, sizes):
    parts = [labels(DataLoader(part, 10))[0] for part in random_split(numbers(), lengths)]
    assert [len(part) for part in parts] == sizes
    dealt = [label for part in parts for label in part]
    assert dealt != sorted(dealt) == list(range(10))


def test_examples_are_collated_as_in_pytorch():
    torch = pytest.importorskip("torch")
    point = collections.namedtuple("point", "x y")
    data = [
        {
            "image": np.full((2, 3), i, "uint8"),
            "rest": (i, i / 3, i > 0, str(i)),
            "at": point(np.float32(i), 1),
        }
        for i in range(3)
    ]
    ours, theirs = (repr(list(library.utils.data.DataLoader(data, 2))) for library in (et, torch))
    assert ours.replace("edutensor", "torch").split() == theirs.split()


@pytest.mark.parametrize(
    ("make", "kind", "phrase"),
    [
        (lambda: TensorDataset(et.ones(2), et.ones(3)), AssertionError, r"\[2, 3\] rows"),
        (lambda: TensorDataset(np.ones(2)), TypeError, "takes tensors"),
        (lambda: DataLoader(numbers(), 0), ValueError, "batch_size"),
        (lambda: DataLoader(numbers(), num_workers=-1), ValueError, "num_workers"),
        (lambda: DataLoader(numbers(), 1, True, [0]), ValueError, "sampler"),
        (lambda: DataLoader(Dataset()), TypeError, "__len__"),
        (lambda: list(DataLoader([[1], [1, 2]], 2)), RuntimeError, r"lengths \[1, 2\]"),
        (lambda: list(DataLoader([None])), TypeError, "collate_fn"),
        (lambda: random_split(numbers(), [5, 6]), ValueError, "all 10 examples"),
    ],
)
def test_a_mistake_is_explained(make, kind, phrase):
    with pytest.raises(kind, match=phrase):
        make()


def test_a_bundled_data_set_is_split_by_example():
    data = et.datasets.moons(10)
    parts = random_split(data, [0.8, 0.2])
    assert [len(part) for part in parts] == [8, 2]
    dealt = [x.tolist() for part in parts for x, _ in part]
    assert sorted(dealt) == sorted(data.inputs.tolist())
    assert Subset(data, [1])[0][0].tolist() == data.inputs[1].tolist()


def test_a_subset_takes_a_list_of_indices():
    assert Subset(numbers(), [7, 1, 4])[[2, 0]][1].tolist() == [4, 7]


def test_an_index_that_is_no_number_means_to_a_loader_what_it_means_to_the_data():
    mask = et.arange(10) > 7
    assert labels(DataLoader(Subset(numbers(), mask.nonzero()), 2)) == [[[8], [9]]]
    assert labels(DataLoader(numbers(), 1, sampler=[[3, 1]])) == [[[3, 1]]]
    with pytest.raises(RuntimeError, match=r"\(0, 10, 1\), \(1, 10, 1\)"):  # not rows 0 and 1
        list(DataLoader(Subset(numbers(), mask), 10))
