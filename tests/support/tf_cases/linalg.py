import numpy as np
from support.tf_ops import array, case

N = range(1, 4)


def definite(tf, x):
    return tf.linalg.matmul(x, x, transpose_b=True) + tf.eye(3, dtype=x.dtype)


def decompositions(tf, x):
    values, left, right = tf.linalg.svd(x)
    weights, vectors = tf.linalg.eigh(definite(tf, x))
    product = left @ tf.linalg.diag(values) @ tf.linalg.adjoint(right)
    return values, product, weights, abs(vectors), tf.linalg.pinv(x)


def solutions(tf, x, y):
    matrix = definite(tf, x)
    root = tf.linalg.cholesky(matrix)
    return (
        (tf.linalg.inv(x), tf.linalg.det(x), tf.linalg.slogdet(x), root),
        (tf.linalg.solve(x, y), tf.linalg.solve(x, y, True), tf.linalg.cholesky_solve(root, y)),
        tf.linalg.triangular_solve(matrix, y, lower=False),
    )


CASES = [
    *[
        case(
            f"matmul-{dtype}",
            lambda tf, a, b: (
                a @ b,
                tf.linalg.matmul(b, a, adjoint_a=True, transpose_b=True),
                tf.linalg.matvec(a, b[:, 0]),
            ),
            array(2, 3, 4, dtype=dtype),
            array(4, 5, dtype=dtype),
            by_block=True,
            tolerance=1e-5,
        )
        for dtype in ("float32", "int32", "complex64")
    ],
    case(
        "tensordot",
        lambda tf, a, b: [
            tf.linalg.tensordot(a, b, axes) for axes in (0, 1, [[2, 1], [0, 1]], [1, 1])
        ],
        array(N, 2, 3),
        array(3, 2),
        tolerance=1e-5,
    ),
    case(
        "einsum",
        lambda tf, a, b: (
            tf.linalg.einsum("nij, jk -> nki", a, b),
            tf.linalg.einsum("...j,jk", a, b),
            tf.linalg.einsum("ii", b[:2]),
        ),
        array(N, 2, 3),
        array(3, 2),
        tolerance=1e-5,
    ),
    case("cross", lambda tf, a, b: tf.linalg.cross(a, b), array(N, 3), array(N, 3), tolerance=1e-5),
    case(
        "norm",
        lambda tf, x: (
            [tf.linalg.norm(x, order, -1) for order in ("euclidean", 1, 2, 3, np.inf)],
            [tf.linalg.norm(x, order, (2, 0), True) for order in ("fro", 1, 2, np.inf)],
            (tf.linalg.norm(x), tf.linalg.normalize(x, axis=1), tf.linalg.global_norm([x, x])),
        ),
        array(N, 2, 3),
        tolerance=1e-5,
    ),
    case(
        "diagonals",
        lambda tf, x: (
            (tf.linalg.diag(x), tf.linalg.diag(x, k=-1, padding_value=9)),
            (tf.linalg.diag(x, k=1, num_rows=6), tf.linalg.diag_part(x, k=2), tf.linalg.trace(x)),
            (tf.linalg.set_diag(x, x[..., 0]), tf.linalg.matrix_transpose(x)),
            (tf.linalg.band_part(x, -1, 0), tf.linalg.band_part(x, 1, 1)),
        ),
        array(N, 3, 4, dtype="int32"),
        by_block=True,
    ),
    case("solutions", solutions, array(N, 3, 3, dtype="float64"), array(N, 3, 2, dtype="float64")),
    case("decompositions", decompositions, array(3, 4, dtype="float64")),
    case("matmul-vector", lambda tf, x: x @ x, array(3), fails=True),
    case("matmul-sizes", lambda tf, x: x @ x, array(3, 2), fails=True),
    case("einsum-sizes", lambda tf, x: tf.linalg.einsum("ij,jk", x, x), array(3, 1), fails=True),
    case("inv-singular", lambda tf, x: tf.linalg.inv(x * 0), array(2, 2), fails=True),
    case("norm-order", lambda tf, x: tf.linalg.norm(x, "fro"), array(2), fails=True),
]
