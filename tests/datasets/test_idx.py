import gzip
import random
import tracemalloc

import numpy as np
import pytest

import edutensor as et
from tests.datasets.idx_files import encoded, header, write_set

IMAGES, LABELS = np.arange(24).reshape(2, 3, 4) * 11, [9, 0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "name",
    [
        "{}-{}-idx{}-ubyte",
        "{}-{}.idx{}-ubyte",
        "{}-{}-idx{}-ubyte.gz",
        "{}-{}.idx{}-ubyte.gz",
        "{0}-{1}-idx{2}-ubyte/{0}-{1}.idx{2}-ubyte",
        "raw/{}-{}-idx{}-ubyte",
        "MNIST/raw/{}-{}-idx{}-ubyte",
        "FashionMNIST/raw/{}-{}-idx{}-ubyte",
        "KMNIST/raw/{}-{}-idx{}-ubyte.gz",
    ],
)
def test_files_are_read_as_people_have_them(tmp_path, name, pack):
    write_set(tmp_path, IMAGES, LABELS, True, name, pack)
    write_set(tmp_path, IMAGES[:1], [5], False, name, pack)
    images, labels = et.datasets.mnist(str(tmp_path))
    np.testing.assert_array_equal(images, (IMAGES[:, None] / 255).astype("float32"), strict=True)
    assert (labels.tolist(), labels.dtype) == (LABELS, et.int64)
    assert et.datasets.mnist(tmp_path, train=False, device="sim").labels.tolist() == [5]


def test_the_sets_under_one_root_are_never_mixed_or_guessed_at(tmp_path):
    def write(name, labels):
        return write_set(tmp_path, IMAGES, labels, True, name + "/raw/{}-{}-idx{}-ubyte")

    write("FashionMNIST", [1, 1])
    write("KMNIST", [2, 2])
    with pytest.raises(ValueError, match="several data sets: FashionMNIST, KMNIST"):
        et.datasets.mnist(tmp_path)
    assert et.datasets.mnist(tmp_path / "KMNIST").labels.tolist() == [2, 2]
    labels = write("MNIST", [3, 3])[1]
    assert et.datasets.mnist(tmp_path).labels.tolist() == [3, 3]
    labels.rename(tmp_path / labels.name)  # these could be any set's
    with pytest.raises(FileNotFoundError, match="MNIST has no train-labels"):
        et.datasets.mnist(tmp_path)


def test_a_missing_file_or_folder_is_named(tmp_path):
    write_set(tmp_path, IMAGES, LABELS)
    with pytest.raises(
        FileNotFoundError, match=r"no t10k-images-idx3-ubyte.*Nothing is downloaded"
    ):
        et.datasets.mnist(tmp_path, train=False)
    with pytest.raises(FileNotFoundError, match="absent is not a folder"):
        et.datasets.mnist(tmp_path / "absent")


def refusal(folder, data):
    """The message for these bytes as the images, which must be found in little memory."""
    write_set(folder, IMAGES, LABELS)[0].write_bytes(data)
    peaks = []
    for _ in range(2):  # Python's own tables may happen to grow during one of them
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match="images-idx3-ubyte cannot be read") as caught:
                et.datasets.mnist(folder)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert min(peaks) < 2**21
    return str(caught.value)


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"", "ends after 0 bytes"),
        (b"<!DOCTYPE html><title>Not found", "starts with b'<!DO'"),
        (encoded(range(20)), "a file of images"),
        (encoded(IMAGES)[:-1], "cut off"),
        (encoded(IMAGES) + b"\n", "goes on after"),
        (encoded(IMAGES[:1]), "1 images, but there are 2 labels"),
        (header(2, 2**32 - 1, 2**32 - 1), "limit"),
        (header(2, 0, 2**32 - 1), "limit"),
        (header(2, 20_000, 20_000), "cut off"),
        (gzip.compress(encoded(IMAGES), mtime=0)[:-4], "ended before"),
        (gzip.compress(encoded(IMAGES), mtime=0)[:-8] + bytes(8), "CRC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, data, phrase):
    assert phrase in refusal(tmp_path, data)


@pytest.mark.parametrize("size", [4, 2**14, 2**31])
def test_a_gzip_bomb_is_refused_without_being_kept(tmp_path, size):
    bomb = gzip.compress(header(2, size, size)) + gzip.compress(bytes(2**20)) * 32
    assert "shape" in refusal(tmp_path, bomb)


def test_damaged_files_are_read_in_full_or_clearly_refused(tmp_path):
    dice, outcomes = random.Random(0), set()
    for _ in range(400):
        pack = dice.choice([bytes, lambda data: gzip.compress(data, mtime=0)])
        path = dice.choice(write_set(tmp_path, IMAGES, LABELS, pack=pack))
        data = bytearray(path.read_bytes())
        start, length = dice.randrange(len(data)), dice.randint(1, 4)
        data[start : start + dice.choice([0, length, length, 99])] = dice.randbytes(length)
        path.write_bytes(data)
        try:
            images, labels = et.datasets.mnist(tmp_path)
            outcomes.add((images.numel(), len(labels)))
        except ValueError as error:
            outcomes.add("cannot be read as IDX data" in str(error))
    assert outcomes == {(24, 2), True}
