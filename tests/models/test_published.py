"""Published models give PyTorch's logits and text, and open in the views. These tests download."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.compat.comparing import compare

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_bert_gpt2_llama_and_resnet_give_pytorchs_results(opencl, tmp_path):
    compare("published.py", tmp_path, opencl)


@pytest.mark.parametrize(("name", "views"), [("resnet18", 3), ("gpt2", 3), ("llama-on-meta", 2)])
def test_a_notebook_opens_its_model_in_the_views(name, views):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", 4)
    NotebookClient(notebook).execute(cwd=EXAMPLES)
    assert json.dumps(notebook).count('class=\\"edutensor-view') >= views
