"""Whether the GPU form would keep a real card busy, judged by the launches that it plans."""

import re

import pytest

from edutensor.plugin import Window
from tests.opencl.cards import launches, view

CARDS = pytest.mark.parametrize("units", [132, 80, 1])  # the last driver does not count them


def product(n, k, m, batch=(), dtype="float32", units=132):
    shapes = (n, m), (n, k), (k, m)
    return launches("matmul", *(view(*batch, *s, dtype=dtype) for s in shapes), units=units)


def block_of(launch):
    return int(re.search(r"#define LARGEST_BLOCK (\d+)", launch.text)[1])


def shapes_of(launched):
    return [(launch.kernel, launch.groups) for launch in launched]


@CARDS
@pytest.mark.parametrize(
    "sizes", [(512, 512, 512), (10, 60_000, 64), (128, 8192, 128), (64, 64, 64, (96,))]
)
def test_a_small_result_gives_most_compute_units_a_work_group(sizes, units):
    assert product(*sizes, units=units)[0].groups >= 0.7 * max(units, 64)


@pytest.mark.parametrize(
    ("side", "units", "block", "groups"),
    [(4096, 132, 8, 1024), (1024, 132, 4, 256), (512, 132, 2, 256), (512, 16, 8, 16)],
)
def test_tiles_are_as_large_as_the_card_allows(side, units, block, groups):
    (launch,) = product(side, side, side, units=units)
    assert (block_of(launch), launch.groups) == (block, groups)


def test_the_largest_blocks_are_not_for_doubles_thin_results_or_long_sums_into_few():
    assert block_of(product(4096, 4096, 4096, dtype="float64")[0]) == 4
    assert block_of(product(16, 4096, 65_536)[0]) == 2
    assert block_of(product(256, 2**20, 256)[0]) == 4


def test_the_shared_axis_is_split_only_if_it_is_long_and_the_tiles_are_few():
    assert shapes_of(product(10, 60_000, 64)) == [("matmul_blocked", 418), ("matmul_add_parts", 4)]
    assert shapes_of(product(10, 500, 64)) == [("matmul_blocked", 2)]
    assert shapes_of(product(4096, 60_000, 4096)) == [("matmul_blocked", 1024)]


@CARDS
def test_the_grid_grows_with_the_tensor_but_stays_within_32_bits(units):
    for count, groups in [(2**26, 2**16), (2**34, 2**22)]:
        x = view(count)
        assert shapes_of(launches("elementwise", "add", x, x, x, units=units)) == [
            ("arithmetic", groups)
        ]


@CARDS
@pytest.mark.parametrize("op", ["sum", "argmax"])
@pytest.mark.parametrize(
    "x", [view(2**22), view(8, 2**19), view(2048, 2048, strides=(1, 2048)), view(2**17, 32)]
)
def test_a_reduction_of_four_million_values_is_spread_over_the_card(op, x, units):
    out = view(*x.shape[:-1], dtype="float32" if op == "sum" else "int64")
    launched = launches("reduce", op, out, x, units=units)
    assert launched[0].groups >= max(units, 64)
    assert len(launched) <= 2


@pytest.mark.parametrize(("op", "dtype"), [("sum", "float32"), ("argmax", "int64")])
def test_short_rows_share_a_work_group(op, dtype):
    (launch,) = launches("reduce", op, view(2**20, dtype=dtype), view(2**20, 10))
    assert launch.groups == 2**20 // 256


def test_the_gradient_of_a_bias_takes_one_launch_of_many_groups():
    launched = launches("reduce", "sum", view(256), view(256, 512, strides=(1, 256)))
    assert shapes_of(launched) == [("reduce_along", 128)]


def test_the_kernel_with_two_walks_has_no_more_arguments_than_opencl_promises_room_for():
    (launch,) = launches("reduce", "sum", view(), view(9))
    assert sum(len(x) if isinstance(x, bytes) else 8 for x in launch.arguments) <= 1024


def test_a_work_item_copies_a_whole_window():
    images, window = view(32, 16, 32, 32), Window((3, 3), (1, 1), (1, 1), (1, 1))
    launched = launches("conv2d", images, images, view(16, 16, 3, 3), window)
    assert shapes_of(launched)[0] == ("images_to_columns", 32 * 16 * 32 * 32 // 256)
