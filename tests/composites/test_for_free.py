"""What a composite gets without code of its own: one box in the graph, and every device."""

import subprocess
import sys


def test_importing_edutensor_loads_none_of_them():
    program = "import sys, edutensor; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "edutensor.ops" in loaded
    assert not any(
        f"edutensor.{part}" in loaded for part in ("composites", "compat", "nn", "linalg")
    )
