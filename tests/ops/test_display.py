"""A tensor's text and its notebook card. The oracle tests compare the text with PyTorch's."""

import math
import re

import pytest

import edutensor as et


def words_of(card):
    return re.sub(r"<[^>]*>", " ", card).split()


def test_the_text_adds_only_what_is_not_the_default():
    x = et.tensor([[1.5, -2], [0, 4]], requires_grad=True)
    assert (
        repr(x) == "tensor([[ 1.5000, -2.0000],\n        [ 0.0000,  4.0000]], requires_grad=True)"
    )
    assert repr(x.sum()) == "tensor(3.5000, grad_fn=<SumBackward>)"
    assert repr(x[1].int().to("sim:1")) == "tensor([0, 4], device='sim:1', dtype=edutensor.int32)"
    assert repr(et.ones(0, 3)) == "tensor([], size=(0, 3))"
    assert repr(et.tensor([1e-5, math.nan])) == "tensor([1.0000e-05,        nan])"
    assert repr(et.arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"


def test_a_format_applies_to_the_number_in_a_tensor_without_axes():
    assert f"{et.tensor(0.25):.1%} {et.tensor(3)} {et.ones(1)}" == "25.0% 3 tensor([1.])"


def test_every_device_shows_the_same_values(accelerator):
    x = et.randn(9, 8, 7, 30)
    for view in (lambda x: x, lambda x: x.transpose(0, 3)[::-1, 1:], lambda x: x[3, 2, 1, 0]):
        here, there = view(x), view(x.to(accelerator))
        assert re.sub(r",\s+device='.*'", "", repr(there)) == repr(here)
        assert there._repr_html_().replace(str(accelerator), "cpu") == here._repr_html_()


def test_the_card_has_shape_dtype_device_strides_history_and_values():
    x = et.arange(6.0, device="sim:1", requires_grad=True).view(2, 3).T[1:]
    assert " ".join(words_of(x._repr_html_())) == (
        "Tensor shape (2, 2) float32 sim:1 strides (1, 3) · offset 1 · not contiguous · "
        "grad_fn=&lt;SliceBackward&gt; 0 1 0 1. 4. 1 2. 5."
    )


def test_the_card_of_a_large_tensor_shows_its_corners_under_their_own_numbers():
    words = words_of(et.arange(10**6).view(1000, 1000)._repr_html_())
    assert " ".join(words[-10:]) == "999 999000 999001 999002 999003 … 999996 999997 999998 999999"


@pytest.mark.parametrize("shape", [(10**9,), (10**5, 10**5), (50,) * 6, (2,) * 30, (0, 10**9)])
@pytest.mark.parametrize(("show", "most"), [(repr, 6**5), (et.Tensor._repr_html_, 128)])
def test_only_the_elements_shown_leave_the_device(shape, show, most):
    x = et.ones((), device="sim:1").expand(shape)
    with et.record(values=False) as rec:
        shown = show(x)
    copies = [event for event in rec.events if event.kind == "copy"]
    assert [event.cause for event in copies] == ["print"] * bool(x.numel())
    assert (
        sum(event.nbytes for event in copies)
        == 4 * len(re.findall(r"1\.(?!\d)", shown))
        <= 4 * most
    )
    assert len(shown) < 120 * most


def test_a_sparse_tensor_shows_its_parts_and_is_never_made_dense():
    x = et.sparse_coo_tensor([[0, 7], [5, 2]], [1.5, 2.0], (10**6, 10**6), device="sim:1")
    assert "values=tensor([1.5000, 2.0000])" in repr(x)
    assert " ".join(words_of(x._repr_html_())) == (
        "Tensor shape (1000000, 1000000) float32 sim:1 sparse_coo · 2 entries "
        "indices 0 1 0 0 7 1 5 2 values 0 1 1.5000 2.0000"
    )


def test_a_subclass_gives_the_card_its_name_and_can_prefix_the_text():
    class Weight(et.Tensor):
        def __repr__(self):
            return "Weight containing:\n" + super().__repr__()

    assert str(Weight([1.0])) == "Weight containing:\nWeight([1.])"
    assert words_of(Weight([1.0])._repr_html_())[0] == "Weight"


def test_a_users_names_stay_text_in_the_card():
    methods = {"forward": lambda ctx, x: x + 1, "backward": lambda ctx, grad: grad}
    odd = type("<script>", (et.autograd.Function,), methods)
    assert "<script>" not in odd.apply(et.ones(1, requires_grad=True))._repr_html_()
