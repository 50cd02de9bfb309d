"""Norms, inverses and decompositions, under PyTorch's module name."""

from edutensor import absent
from edutensor.ops import products
from edutensor.ops.decompositions import eig as eig
from edutensor.ops.decompositions import eigh as eigh
from edutensor.ops.decompositions import eigvals as eigvals
from edutensor.ops.decompositions import eigvalsh as eigvalsh
from edutensor.ops.decompositions import lstsq as lstsq
from edutensor.ops.decompositions import svd as svd
from edutensor.ops.decompositions import svdvals as svdvals
from edutensor.ops.linalg import LinAlgError as LinAlgError
from edutensor.ops.linalg import det as det
from edutensor.ops.linalg import inv as inv
from edutensor.ops.linalg import matmul as matmul
from edutensor.ops.linalg import norm as norm
from edutensor.ops.linalg import solve as solve
from edutensor.ops.linalg import vector_norm as vector_norm

cross = products.cross_of_rows

absent.export_imports(globals())
