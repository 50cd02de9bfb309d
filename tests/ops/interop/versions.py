import numpy as np
import pytest

IMPORTS_ARE_WRITABLE = np.lib.NumpyVersion(np.__version__) >= "2.2.5"


def needs_writable_imports():
    if not IMPORTS_ARE_WRITABLE:
        pytest.skip("before 2.2.5, all that numpy imports through DLPack is read-only")
