"""`tf.linalg`."""

from feedline.tf.arrays import eye
from feedline.tf.linalg.matrices import (
    adjoint,
    band_part,
    diag,
    diag_part,
    matrix_transpose,
    set_diag,
    trace,
)
from feedline.tf.linalg.norms import norm, normalize
from feedline.tf.linalg.products import cross, einsum, matmul, matvec, tensordot
from feedline.tf.linalg.solving import (
    cholesky,
    cholesky_solve,
    det,
    eigh,
    eigvalsh,
    inv,
    pinv,
    slogdet,
    solve,
    svd,
    triangular_solve,
)
from feedline.tf.math import l2_normalize
from feedline.tf.math.clipping import global_norm

__all__ = [
    "adjoint",
    "band_part",
    "cholesky",
    "cholesky_solve",
    "cross",
    "det",
    "diag",
    "diag_part",
    "eigh",
    "eigvalsh",
    "einsum",
    "eye",
    "global_norm",
    "inv",
    "l2_normalize",
    "matmul",
    "matrix_transpose",
    "matvec",
    "norm",
    "normalize",
    "pinv",
    "set_diag",
    "slogdet",
    "solve",
    "svd",
    "tensordot",
    "trace",
    "triangular_solve",
]
