"""A program written against a release must run on every later version."""

import json
import pkgutil

import pytest

from tools.scripts import api_page, reference, stub

pytest.importorskip("edutensor_opencl")


def parsed(parameters):
    """The positional parameters in order, those that can be named, and the starred ones."""
    positional, named, starred = [], {}, set()
    for text in parameters:
        name, _, default = text.partition("=")
        if text == "/":
            named.clear()
        elif text[0] == "*":
            starred.add("**" if text[:2] == "**" else "*" if text == "*" else "*rest")
        else:
            named[name] = default
            if not starred:
                positional.append((name, default))
    return positional, named, starred - {"*"}


def narrows(old, new):
    """Whether a call that fitted the old parameters could fail, or mean something else, now."""
    (was, could_name, stars), (now, can_name, new_stars) = parsed(old), parsed(new)
    if len(now) < len(was) or not stars <= new_stars or ("*rest" in stars and len(now) > len(was)):
        return True
    for (name, default), (new_name, new_default) in zip(was, now, strict=False):
        if (name in could_name and name != new_name) or default not in ("", new_default):
            return True
    if any(name not in can_name or d not in ("", can_name[name]) for name, d in could_name.items()):
        return True
    known = {*could_name, *(name for name, _ in now[: len(was)])}
    return any(not default and name not in known for name, default in [*now, *can_name.items()])


@pytest.mark.parametrize(
    ("new", "is_narrower"),
    [
        ("a b=1 * c=2", False),
        ("a=0 b=1 c=2 d=3 **more", False),
        ("a * b=1 c=2", True),
        ("a / b=1 * c=2", True),
        ("x b=1 * c=2", True),
        ("a b * c=2", True),
        ("a b=5 * c=2", True),
        ("a z=0 b=1 * c=2", True),
        ("a b=1", True),
        ("a b=1 * c=2 d", True),
    ],
)
def test_narrowing_is_recognised(new, is_narrower):
    assert narrows(["a", "b=1", "*", "c=2"], new.split()) == is_narrower


def test_no_recorded_name_or_flag_has_gone_or_narrowed():
    recorded, now = json.loads(reference.RECORD.read_text("utf-8")), reference.surface()
    assert sorted(recorded.keys() - now.keys()) == []
    changed = [
        name
        for name, old in recorded.items()
        if old is not None and (now[name] is None or narrows(old, now[name]))
    ]
    assert changed == []


def test_the_record_and_the_page_are_up_to_date():
    recorded = json.loads(reference.RECORD.read_text("utf-8"))
    assert sorted(reference.surface().keys() - recorded.keys()) == [], "run `make reference`"
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "run `make reference`"
    assert stub.STUB.read_text("utf-8") == stub.text(), "run `make reference`"


def test_the_page_says_truly_which_names_pytorch_has():
    torch = pytest.importorskip("torch")

    def is_in_pytorch(path):
        owner, _, name = path.replace("edutensor", "torch").rpartition(".")
        found = pkgutil.resolve_name(owner)
        return hasattr(found() if found is torch.nn.Module else found, name)

    listed = api_page.pytorch_names()
    del listed["edutensor.utils.tensorboard"]  # which PyTorch cannot import without tensorboard
    shared = [f"{module}.{name}" for module, names in listed.items() for name in names]
    own = [
        f"{module}.{name}" for module, text in api_page.OWN_NAMES.items() for name in text.split()
    ]
    assert len(shared) > 900
    assert [path for path in shared if not is_in_pytorch(path)] == []
    assert list(filter(is_in_pytorch, own)) == []
