"""The page "Coming from PyTorch" lists the names that PyTorch lacks. It has all the others."""

import importlib

import pytest

from tools.scripts import name_lists


def test_the_lists_are_up_to_date():
    assert name_lists.PAGE.read_text("utf-8") == name_lists.page(), "run `make reference`"


def test_what_the_page_gives_as_pytorchs_is_in_pytorch():
    torch = pytest.importorskip("torch")
    for kind, names in name_lists.groups().items():
        owners = [torch.Tensor] * ("methods" in kind) + [torch] * (
            "methods" not in kind or "both" in kind
        )
        wrong = [n for n in names for x in owners if hasattr(x, n) == ("lacks" in kind)]
        assert set(wrong) <= {"testing"}, kind  # PyTorch's has another purpose
    for path in name_lists.MODULES.split():
        theirs = importlib.import_module(f"torch.{path}")
        lacking = {name for name in name_lists.module(path).__all__ if not hasattr(theirs, name)}
        assert lacking <= {"FunctionCtx", "GradcheckError"}, path  # one module deeper there
