"""Lets `import edutensor.backends.cudnn` and its like work, as they do for PyTorch."""

import sys

from edutensor.compat import backends

sys.modules[__name__] = backends
sys.modules.update({f"{__name__}.{name}": getattr(backends, name) for name in backends.__all__})
