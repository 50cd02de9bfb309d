"""What `load` may use beside tensors and plain data, under PyTorch's module name."""

from edutensor import absent
from edutensor.ops.interop.safe_globals import add_safe_globals, safe_globals

__all__ = ["add_safe_globals", "safe_globals"]

absent.explain_missing_names(globals())
