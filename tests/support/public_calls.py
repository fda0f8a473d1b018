"""A call of every public function. A test holds that none is missing."""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np

from support import adjoint, normal
from support.contract import Case


def matrix(rows=0, columns=0):
    """Well conditioned, and with eigenvalues and singular values that are well apart."""

    def make(rng, batch, n, dtype):
        shape = (n + rows, n + columns)
        diagonal = np.eye(*shape) * np.arange(1, shape[1] + 1)
        return (normal(rng, (*batch, *shape), dtype) / 16 + diagonal).astype(dtype)

    return make


square, tall = matrix(), matrix(rows=1)


def definite(rng, batch, n, dtype):
    a = square(rng, batch, n, dtype)
    return ((a + adjoint(a)) / 2).astype(dtype)


def deficient(rng, batch, n, dtype):
    """Diagonal, with one zero."""
    return np.broadcast_to(np.diag(np.arange(n)), (*batch, n, n)).astype(dtype)


def triangular(rng, batch, n, dtype):
    return np.triu(square(rng, batch, n, dtype))


def columns(rng, batch, n, dtype):
    return normal(rng, (*batch, n, 2), dtype)


def longer_columns(rng, batch, n, dtype):
    return columns(rng, batch, n + 1, dtype)


def vector(rng, batch, n, dtype):
    return normal(rng, (*batch, n), dtype)


def pivots(rng, batch, n, dtype):
    return rng.integers(np.arange(n), max(n, 1), (*batch, n)).astype(np.int32)


def small(rng, batch, n, dtype):
    return rng.uniform(0.001, 0.002, batch).astype(np.asarray(0, dtype).real.dtype)


def call(name, *makers, how=operator.call, variant="", **options):
    """`how` takes the function and the operands."""

    def apply(namespace, *operands):
        return how(functools.partial(operator.attrgetter(name)(namespace), **options), *operands)

    def operands(*arguments):
        return tuple(make(*arguments) for make in makers)

    return Case(name + (variant and f"-{variant}"), apply, operands, n=3)


def mapped(fn, *operands):
    return jax.vmap(fn)(*operands)


def with_keyword(name):
    return lambda fn, *operands: jax.vmap(lambda *xs: fn(*xs[:-1], **{name: xs[-1]}))(*operands)


def epilogue(fn, *operands):
    return jax.vmap(lambda a, c, bias, s: fn(a, a, c=c, bias=bias, alpha=s, beta=s))(*operands)


def scaled_exponential(fn, a, rate):
    return fn(a, lambda w: jnp.exp(rate[..., None] * w))


_TRANSFORMS = (
    *("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", "hfft", "ihfft"),
    *("rfft", "rfft2", "rfftn", "irfft", "irfft2", "irfftn"),
)

CALLS = [
    *(
        call(f"linalg.{name}", definite)
        for name in ("cholesky", "cholesky_ex", "eigh", "eigh_ex", "eigvalsh")
    ),
    *(
        call(f"linalg.{name}", square)
        for name in ("det", "slogdet", "inv", "inv_ex", "eig", "eig_ex", "eigvals", "cond")
    ),
    *(
        call(f"linalg.{name}", tall)
        for name in ("qr", "svd", "svd_ex", "svdvals", "pinv", "matrix_rank", "matrix_norm")
    ),
    call("linalg.det", deficient, variant="singular"),
    call("linalg.pinv", deficient, variant="singular"),
    call("linalg.pinv", tall, small, how=with_keyword("rtol"), variant="rtol"),
    call("linalg.matrix_rank", tall, small, how=with_keyword("rtol"), variant="rtol"),
    call("linalg.svd", definite, hermitian=True, variant="hermitian"),
    call("linalg.cond", square, p=1, variant="1"),
    call("linalg.matrix_power", square, n=-2),
    call("linalg.matrix_power", square, n=3, variant="positive"),
    call("linalg.solve", square, columns),
    call("linalg.solve_ex", square, columns),
    call("linalg.lstsq", tall, longer_columns, small, how=with_keyword("rcond")),
    call("linalg.tensorinv", square, how=mapped, ind=1),
    call("linalg.tensorsolve", square, vector, how=mapped),
    *(
        call(f"linalg.{name}", tall, axis=-1, ord=order, variant=str(order))
        for name in ("norm", "vector_norm")
        for order in (0, 1, 2, 3, -1, np.inf)
    ),
    *(
        call("linalg.matrix_norm", tall, ord=order, variant=str(order))
        for order in (1, 2, "nuc", np.inf)
    ),
    *(
        call(f"scipy.linalg.{name}", square)
        for name in (
            *("det", "inv", "lu", "lu_factor", "qr", "svd", "schur"),
            *("expm", "sqrtm", "logm", "polar"),
        )
    ),
    call("scipy.linalg.hessenberg", square, calc_q=True),
    call("scipy.linalg.cholesky", definite),
    call("scipy.linalg.cho_factor", definite, how=lambda fn, a: fn(a)[0]),
    call("scipy.linalg.cho_solve", square, columns, how=lambda fn, c, b: fn((c, True), b)),
    call("scipy.linalg.lu_solve", square, pivots, columns, how=lambda fn, a, p, b: fn((a, p), b)),
    call("scipy.linalg.solve", square, columns),
    call("scipy.linalg.solve", definite, columns, assume_a="pos", variant="pos"),
    call("scipy.linalg.solve_triangular", square, columns),
    call("scipy.linalg.eigh", definite),
    call("scipy.linalg.eigh", definite, definite, variant="generalized"),
    call("scipy.linalg.qr_multiply", square, square),
    call("scipy.linalg.rsf2csf", triangular, square),
    call("scipy.linalg.expm_frechet", square, square, how=mapped),
    call("scipy.linalg.solve_sylvester", square, square, square),
    call("scipy.linalg.funm_hermitian", definite, small, how=scaled_exponential),
    *(call(f"lax.linalg.{name}", square) for name in ("lu", "qr", "svd", "schur", "hessenberg")),
    call("lax.linalg.eig", square, enable_eigvec_derivs=True),
    call("lax.linalg.cholesky", definite),
    call("lax.linalg.eigh", definite),
    call("lax.linalg.lu_pivots_to_permutation", pivots, permutation_size=3),
    call("lax.linalg.triangular_solve", square, columns, left_side=True),
    call("lax.linalg.householder_product", tall, vector),
    call("lax.linalg.ormqr", square, vector, columns),
    *(call(f"fft.{name}", square, how=mapped) for name in _TRANSFORMS),
    call("matmul", square, columns),
    call("matmul", square, square, vector, small, how=epilogue, variant="epilogue"),
]
