"""The factorisation of indefinite matrices, with pivots of order 1 and 2."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import apply_op, diagonal_offsets, indices, keep
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.rows import take_rows
from jaxkernels._src.primitives.solve import GESV
from jaxkernels._src.primitives.triangular import trsm

_ALPHA = (1 + 17**0.5) / 8


def _whole(a: Array, lower: bool, hermitian: bool) -> Array:
    if hermitian:
        return matrices.hermitian_from(a, lower)
    return matrices.triangle(a, lower) + matrices.triangle(a, lower, strict=True).mT


def _bunch_kaufman(a: Array, hermitian: bool, last_of_equals: bool) -> list[Array]:
    """The lower factor of a whole matrix. A member that takes a pair rests for the next step."""
    rows, columns, n = indices(a, -2), indices(a, -1), a.shape[-1]

    def mirror(x: Array) -> Array:
        return apply_op(x, True, hermitian)

    def column(x: Array, j: Array) -> Array:
        return keep(columns == j, x).sum(-1, keepdims=True)

    def row(x: Array, i: Array) -> Array:
        return keep(rows == i, x).sum(-2, keepdims=True, dtype=x.dtype)

    def exchanged(x: Array, i: Array, j: Array) -> Array:
        return jnp.where(rows == i, row(x, j), jnp.where(rows == j, row(x, i), x))

    def choose(a: Array, k: Array, rests: Array) -> tuple[Array, Array, Array]:
        sizes = jnp.abs(a.real) + jnp.abs(a.imag)
        corner, below = row(column(sizes, k), k), keep(rows > k, column(sizes, k))
        in_column = below.max(-2, keepdims=True)
        other = jnp.where(below == in_column, rows, -1 if last_of_equals else n)
        other = (jnp.max if last_of_equals else jnp.min)(other, -2, keepdims=True)
        across = column(sizes, other)
        in_row = keep((rows >= k) & (rows != other), across).max(-2, keepdims=True)
        moves = (corner < _ALPHA * in_column * (in_column / in_row)) | (corner == 0)
        moves &= (corner < _ALPHA * in_column) & ~rests
        pair = moves & (row(across, other) < _ALPHA * in_row)
        return jnp.where(pair, k + 1, k), jnp.where(moves, other, k), pair

    def step(k: Array, state: Any) -> Any:
        a, factor, order, rests = state
        i, j, pair = choose(a, k, rests)
        a = exchanged(exchanged(a, i, j).mT, i, j).mT
        factor, order = exchanged(factor, i, j), exchanged(order, i, j)
        x, y = column(a, k), column(a, k + 1)
        first, coupling = row(x, k), row(x, k + 1)
        p, q = first / mirror(coupling), row(y, k + 1) / coupling
        single = keep((first != 0) & ~rests, x / first)
        beyond = rows > jnp.where(pair, k + 1, k)
        left = keep(beyond, jnp.where(pair, (x * q - y) / mirror(coupling) / (p * q - 1), single))
        right = keep(beyond & pair, (y * p - x) / coupling / (p * q - 1))
        rest = _whole(a - left * mirror(x) - right * mirror(y), True, hermitian)
        a = jnp.where(beyond & beyond.mT, rest, keep(beyond == beyond.mT, a))
        return a, factor + keep(columns == k, left) + keep(columns == k + 1, right), order, pair

    order = jnp.zeros_like(a[..., :1], jnp.int32) + rows
    start = a, jnp.zeros_like(a), order, jnp.zeros_like(a[..., :1, :1], bool)
    d, factor, order, _ = lax.fori_loop(jnp.int32(0), jnp.int32(n), step, start)
    return [matrices.unit_lower(factor), d, order[..., 0]]


def _unpermuted(triangular: Array, order: Array) -> Array:
    positions = indices(triangular, -1)
    inverse = keep(order[..., None, :] == positions.mT, positions).sum(-1, dtype=jnp.int32)
    return take_rows(triangular, inverse)


def _stock_ldl(a: Array, *, lower: bool, hermitian: bool) -> list[Array]:
    if a.shape[-1] == 0:
        return [a, a, jnp.zeros_like(a.sum(-1), jnp.int32)]
    a = _whole(a, lower, hermitian)
    factor, d, order = _bunch_kaufman(a if lower else jnp.flip(a, (-2, -1)), hermitian, not lower)
    if not lower:
        factor, d = jnp.flip(factor, (-2, -1)), jnp.flip(d, (-2, -1))
        order = a.shape[-1] - 1 - jnp.flip(order, -1)
    finite = matrices.all_finite(a)
    return [*(matrices.nan_unless(finite, x) for x in (_unpermuted(factor, order), d)), order]


LDL = Kernel("jaxkernels_ldl", fallback=_stock_ldl)


@derivatives.jvp(LDL)
def _ldl_jvp(primals: Any, tangents: Any, *, lower: bool, hermitian: bool) -> Any:
    # With the pivots fixed, L^-1 dA L^-H = X D + dD + D X^H, where X = L^-1 dL has no entry in the
    # blocks of D.
    factor, d, order = LDL(*primals, lower=lower, hermitian=hermitian)
    triangular = take_rows(factor, order)
    both = _whole(tangents[0], lower, hermitian)
    for _ in range(2):
        both = trsm(triangular, take_rows(both, order), lower=lower, unit_diagonal=True)
        both = apply_op(both, True, hermitian)
    on_diagonal = diagonal_offsets(d) == 0
    in_blocks = on_diagonal | (d != 0)
    # No multiplier is divided by the last pivot, which may therefore be zero.
    is_last = on_diagonal & (indices(d, -1) == (d.shape[-1] - 1 if lower else 0))
    divisor = jnp.where(is_last & ((d != 0).sum(-1, keepdims=True) == 0), 1, d)
    x = GESV(divisor.mT, keep(~in_blocks, matrices.triangle(both, lower)).mT)[0].mT
    return [factor, d, order], [matmul(factor, x), keep(in_blocks, both), None]
