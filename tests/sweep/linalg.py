"""tf.linalg. Where a factor's signs are free, what is compared does not depend on them."""

import numpy as np
import tensorflow as tf

from tools.oracle.sweep import function, numbers

la = tf.linalg
TALL = numbers(4, 3)


def definite(t, batch):
    root = t.array((batch, 4, 4), low=-0.7, high=0.7)
    return root @ root.transpose(0, 2, 1) + np.diag(np.float32([1, 2, 3, 4]))


def sizes(results):
    return [tf.abs(result) for result in results]


OF_SQUARE = {
    "band_part": lambda a: la.band_part(a, 1, 0),
    "diag": lambda a: la.diag(a, k=1),
    "diag_part": lambda a: la.diag_part(a, k=(-1, 1)),
    "eigh": lambda a: sizes(la.eigh(a)),
    "eigvals": lambda a: tf.sort(tf.abs(la.eigvals(a))),
    "eye": lambda a: la.eye(3, batch_shape=tf.shape(a)[:1]),
    "global_norm": lambda a: la.global_norm([a, a[0]]),
    "l2_normalize": lambda a: la.l2_normalize(a, -1),
    "lu": lambda a: tuple(la.lu(a)),
    "lu_matrix_inverse": lambda a: la.lu_matrix_inverse(*la.lu(a)),
    "lu_reconstruct": lambda a: la.lu_reconstruct(*la.lu(a)),
    "norm": lambda a: [la.norm(a, order, axis=(1, 2)) for order in ("fro", 1, 2, np.inf)],
    "normalize": lambda a: la.normalize(a, axis=1),
    "set_diag": lambda a: la.set_diag(a, a[:, 0]),
    "slogdet": lambda a: tuple(la.slogdet(a)),
    "tensor_diag": lambda a: la.tensor_diag(a[:, 0]),
    "tensor_diag_part": lambda a: la.tensor_diag_part(a[0]),
    "LinearOperatorKronecker": lambda a: la.LinearOperatorKronecker(
        [la.LinearOperatorFullMatrix(a), la.LinearOperatorDiag(a[:, 0])]
    ).to_dense(),
}
for name in """adjoint cholesky det eigvalsh expm inv logdet matrix_rank matrix_transpose pinv sqrtm
        trace""".split():
    OF_SQUARE[name] = getattr(la, name)

OF_SQUARE_AND_TALL = {
    "cholesky_solve": lambda a, b: la.cholesky_solve(la.cholesky(a), b),
    "cross": lambda a, b: la.cross(a[..., :3], b),
    "einsum": lambda a, b: la.einsum("bij,bjk->kbi", a, b),
    "lstsq": la.lstsq,
    "lstsq-orthogonal": lambda a, b: la.lstsq(a, b, fast=False),
    "lu_solve": lambda a, b: la.lu_solve(*la.lu(a), b),
    "matmul": lambda a, b: la.matmul(b, a, transpose_a=True),
    "matvec": lambda a, b: la.matvec(a, b[..., 0]),
    "qr": lambda _, b: sizes(la.qr(b)),
    "solve": la.solve,
    "svd": lambda _, b: sizes(la.svd(b)),
    "tensordot": lambda a, b: la.tensordot(a, b, [[0, 2], [0, 1]]),
    "triangular_solve": la.triangular_solve,
    "tridiagonal_matmul": lambda a, b: la.tridiagonal_matmul(a, b, "matrix"),
    "tridiagonal_solve": lambda a, b: la.tridiagonal_solve(a, b, "matrix"),
}

ENTRIES = {name: function(compute, definite) for name, compute in OF_SQUARE.items()} | {
    name: function(compute, definite, TALL) for name, compute in OF_SQUARE_AND_TALL.items()
}
