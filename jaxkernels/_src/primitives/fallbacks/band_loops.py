"""The banded targets as scans, each over a window of the matrix, for where no kernel runs."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.core import bands, matrices, scaling
from jaxkernels._src.core.bands import padded, shifted
from jaxkernels._src.core.matrices import indices, keep


def _scan(step: Any, start: Any, *sequences: Array, reverse: bool = False) -> tuple[Any, Any]:
    """Along the second last axis. A step sees and gives arrays in which that has one entry."""
    moved = [jnp.moveaxis(x, -2, 0)[..., None, :] for x in sequences]
    end, outputs = lax.scan(lambda state, xs: step(state, *xs), start, moved, reverse=reverse)
    return end, [jnp.moveaxis(x[..., 0, :], 0, -2) for x in outputs]


def _zero_rows(like: Array, rows: int) -> Array:
    return padded(jnp.zeros_like(like), 0, rows - like.shape[-2], -2)


def _exchanged(window: Array, other: Array) -> Array:
    """Exchanges the first row with row `other`, of shape (..., 1, 1)."""
    rows = indices(window, -2)
    chosen = keep(rows == other, window).sum(-2, keepdims=True)
    return jnp.where(rows == 0, chosen, jnp.where(rows == other, window[..., :1, :], window))


def _substitute(lower_band: Array, b: Array) -> Array:
    def step(pending: Array, column: Array, row: Array) -> Any:
        x = (row - pending[..., :1, :]) / column[..., :1]
        return shifted(pending + column.mT * x, -1, -2), [x]

    return _scan(step, _zero_rows(b, lower_band.shape[-2]), lower_band.mT, b)[1][0]


def _substitute_back(upper_band: Array, b: Array) -> Array:
    return jnp.flip(_substitute(jnp.flip(upper_band, (-2, -1)), jnp.flip(b, -2)), -2)


def _factor(ab: Array, lower: int) -> tuple[Array, Array]:
    width = ab.shape[-2]
    # Row i holds the entries of the matrix's row i from column i - lower on.
    rows = padded(bands.transposed(ab, width - 1 - lower).mT, 0, lower, -2)
    start = bands.skewed(padded(rows, 0, lower + 1 - rows.shape[-2], -2), range(-lower, 1))

    def step(above: Array, row: Array) -> Any:
        window = jnp.concatenate([above, row], -2)
        sizes = jnp.abs(window[..., :1].real) + jnp.abs(window[..., :1].imag)
        other = jnp.argmax(sizes, -2, keepdims=True).astype(jnp.int32)
        window = _exchanged(window, other)
        top, rest = window[..., :1, :], window[..., 1:, :]
        multipliers = keep(rest[..., :1] != 0, rest[..., :1] / top[..., :1])
        return shifted(rest - multipliers * top, -1), [top, multipliers.mT, other]

    _, (u, multipliers, pivots) = _scan(step, start[..., :-1, :], rows[..., lower:, :])
    return jnp.concatenate([bands.transposed(u.mT, 0), multipliers.mT], -2), pivots[..., 0]


def gbtrf(ab: Array, *, subdiagonals: int) -> list[Array]:
    lu, pivots = _factor(ab, subdiagonals)
    good = matrices.all_finite(lu) & (lu[..., ab.shape[-2] - 1, :] != 0).all(-1)
    return [matrices.nan_unless(good, lu), pivots]


def gbtrs(lu: Array, pivots: Array, b: Array, *, subdiagonals: int, transpose: bool) -> list[Array]:
    width = lu.shape[-2] - subdiagonals
    u, steps = lu[..., :width, :], (lu[..., width:, :].mT, pivots[..., None])

    def forward(above: Array, multipliers: Array, other: Array, row: Array) -> Any:
        window = _exchanged(jnp.concatenate([above, row], -2), other)
        return window[..., 1:, :] - multipliers.mT * window[..., :1, :], [window[..., :1, :]]

    def backward(below: Array, multipliers: Array, other: Array, row: Array) -> Any:
        row = row - (multipliers.mT * below).sum(-2, keepdims=True)
        window = _exchanged(jnp.concatenate([row, below], -2), other)
        return window[..., :-1, :], [window[..., -1:, :]]

    if transpose:
        y = _substitute(bands.transposed(u, width - 1), b)
        head, (tail,) = _scan(backward, _zero_rows(b, subdiagonals), *steps, y, reverse=True)
        return [jnp.concatenate([head, tail], -2)[..., : b.shape[-2], :]]
    b = padded(b, 0, subdiagonals, -2)
    _, (y,) = _scan(forward, b[..., :subdiagonals, :], *steps, b[..., subdiagonals:, :])
    return [_substitute_back(u, y)]


def gtsv(dl: Array, d: Array, du: Array, b: Array) -> list[Array]:
    ab = jnp.stack([shifted(du, 1), d, shifted(dl, -1)], -2)
    lu, pivots = _factor(ab, 1)
    status = matrices.with_input_status(matrices.first_zero(lu[..., 2, :]), matrices.all_finite(ab))
    (x,) = gbtrs(lu, pivots, b, subdiagonals=1, transpose=False)
    return [matrices.nan_unless(status == 0, x), status]


def band_cholesky(ab: Array, lower: bool) -> Array:
    """Does not look for failure, and can be differentiated."""
    width = ab.shape[-2]

    def step(pending: Array, column: Array) -> Any:
        column = column - pending[..., :1, :]
        root = jnp.sqrt(column[..., :1].real)
        column = jnp.where(
            indices(column, -1) == 0, root.astype(ab.dtype), scaling.over(column, root)
        )
        tails = jnp.concatenate([shifted(column, -c) for c in range(width)], -2)
        return shifted(pending + tails * column.mT.conj(), -1, -2), [column]

    columns = bands.lower_form(ab, lower).mT
    factor = _scan(step, _zero_rows(columns, width), columns)[1][0].mT
    factor = factor if lower else bands.transposed(factor, 0).conj()
    return jnp.where(bands.in_matrix(ab, 0 if lower else width - 1), factor, ab)


def pbtrf(ab: Array, *, lower: bool) -> list[Array]:
    factor = band_cholesky(ab, lower)
    diagonal = factor[..., 0 if lower else -1, :].real
    return [matrices.nan_unless(((diagonal > 0) & jnp.isfinite(diagonal)).all(-1), factor)]


def pbtrs(factor: Array, b: Array, *, lower: bool) -> list[Array]:
    left = bands.lower_form(factor, lower)
    return [_substitute_back(bands.transposed(left, 0).conj(), _substitute(left, b))]
