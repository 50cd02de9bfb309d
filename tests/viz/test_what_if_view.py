import pytest

import edutensor as et
from edutensor import viz


def square(x):
    with et.record() as rec:
        et.tensor(x) ** 2
    return rec


def test_as_text_it_is_the_view_of_the_first_choices():
    assert repr(viz.what_if(square, x=[3.0, 5.0])) == repr(viz.tabs(square(3.0)))


@pytest.mark.parametrize(
    ("function", "x", "complaint"),
    [(square(1.0), [1.0], "not run()"), (square, 3.0, "list of values"), (abs, [1], "keyword")],
)
def test_mistakes_are_named(function, x, complaint):
    with pytest.raises(TypeError, match=complaint):
        viz.what_if(function, x=x)
