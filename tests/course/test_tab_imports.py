"""The Python of the site has only the packages of its wheels.txt."""

import subprocess
import sys

IMPORTS = """
import sys, IPython
sys.modules.update(dict.fromkeys(["matplotlib", "PIL", "safetensors", "ml_dtypes", "tqdm"]))
from edutensor import course, nn, optim, tensor, viz
"""


def test_a_lessons_imports_need_nothing_that_a_tab_lacks():
    done = subprocess.run([sys.executable, "-c", IMPORTS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
