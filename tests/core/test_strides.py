import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edutensor.core.array import may_overlap, reshaped_strides
from edutensor.ops.sharing import extent

SHAPES = [(24,), (2, 12), (4, 6), (6, 4), (2, 3, 4), (4, 3, 2), (2, 1, 2, 6), (3, 2, 2, 2)]


@settings(max_examples=400)
@given(st.data())
def test_reshape_finds_a_view_exactly_when_numpy_does(data):
    shape, target = data.draw(st.sampled_from(SHAPES)), data.draw(st.sampled_from(SHAPES))
    steps = [data.draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    sizes = [n * abs(step) for n, step in zip(shape, steps, strict=True)]
    view = np.zeros(sizes, np.uint8)[tuple(slice(None, None, step) for step in steps)]
    view = view.transpose(data.draw(st.permutations(range(len(shape)))))
    found, reshaped = (
        reshaped_strides(view.shape, view.strides, target),
        view.reshape(target),
    )
    assert (found is not None) == np.shares_memory(view, reshaped)
    if found:
        assert all(
            n == 1 or a == b for n, a, b in zip(target, found, reshaped.strides, strict=True)
        )


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(-6, 6)), max_size=3))
def test_no_overlap_is_missed_and_the_extent_is_exact(axes):
    shape, steps = tuple(n for n, _ in axes), tuple(step for _, step in axes)
    places = [int(np.dot(index, steps)) for index in np.ndindex(shape)]
    assert extent(shape, steps) == (min(places), max(places))
    assert may_overlap(shape, steps) or len(set(places)) == len(places)
