"""Norms, determinants and inverses, under PyTorch's module name."""

from edutensor import absent
from edutensor.ops.linalg import LinAlgError, det, inv, norm, solve, vector_norm

__all__ = ["LinAlgError", "det", "inv", "norm", "solve", "vector_norm"]

absent.explain_missing_names(globals())
