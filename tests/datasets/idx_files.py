"""Writes IDX files for the tests to read."""

import struct

import numpy as np


def header(*shape):
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape)


def encoded(values):
    return header(*np.shape(values)) + np.asarray(values).astype(np.uint8).tobytes()


def write_set(folder, images, labels, train=True, name="{}-{}-idx{}-ubyte", pack=bytes):
    """Returns the paths of the images and of the labels."""
    paths = []
    for kind, ndim, values in (("images", 3, images), ("labels", 1, labels)):
        paths.append(folder / name.format("train" if train else "t10k", kind, ndim))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_bytes(pack(encoded(values)))
    return paths
