"""A message's install command reaches the Python that runs edutensor."""

import os
import shlex
import sys

import pytest

from edutensor.installing import pip_install
from edutensor.utils.tensorboard import SummaryWriter


@pytest.mark.skipif(os.name == "nt", reason="this reads the command as a POSIX shell does")
def test_a_missing_package_is_installed_with_this_python_even_if_its_path_has_spaces(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my course/bin/python")
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ModuleNotFoundError) as error:
        SummaryWriter()
    command = str(error.value).split("Run: ")[1]
    assert command == pip_install("tensorboardX")
    assert shlex.split(command) == ["/my course/bin/python", "-m", "pip", "install", "tensorboardX"]
