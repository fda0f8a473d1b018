"""Solves with tridiagonal and band matrices. Their derivatives too are linear in the length."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src import routing
from jaxkernels._src.core import bands
from jaxkernels._src.core.bands import shifted
from jaxkernels._src.core.matrices import indices, keep
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.derivatives import minus
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.fallbacks import band_loops
from jaxkernels._src.primitives.tangents.linear_maps import solve_self_adjoint, varying_alike

GTSV = Kernel("jaxkernels_gtsv", fallback=band_loops.gtsv)
# These two have no derivative rules: `solve_general` differentiates the equation.
GBTRF = Kernel(
    "jaxkernels_gbtrf",
    fallback=band_loops.gbtrf,
    sizes=lambda sizes, subdiagonals: {"f": sizes["w"] + subdiagonals},
)
GBTRS = Kernel("jaxkernels_gbtrs", fallback=band_loops.gbtrs)
PBTRF = Kernel("jaxkernels_pbtrf", fallback=band_loops.pbtrf)
PBTRS = Kernel("jaxkernels_pbtrs", fallback=band_loops.pbtrs)


@derivatives.jvp(GTSV)
def _gtsv_jvp(primals: Any, tangents: Any) -> Any:
    x, status = GTSV(*primals)
    terms = [
        t[..., None] * shifted(x, by, -2)
        for t, by in zip(tangents[:3], (1, 0, -1), strict=True)
        if t is not None
    ]
    change = sum(terms[1:], terms[0]) if terms else None
    return [x, status], [GTSV(*primals[:3], minus(tangents[3], change))[0], None]


@derivatives.transpose(GTSV)
def _gtsv_transpose(dl: Array, d: Array, du: Array, cotangent: Array) -> Array:
    return GTSV(shifted(du, 1), d, shifted(dl, -1), cotangent)[0]


@stock.replaces("tridiagonal_solve")
def _replace_tridiagonal_solve(
    dl: Any, d: Any, du: Any, b: Any, *, perturb_singular: bool
) -> stock.Replacement | str:
    if perturb_singular:
        return "the call asks to perturb a singular matrix"
    return stock.Replacement(
        GTSV, {}, lambda x, _: [x], objection=routing.why_tridiagonal_solve_stays
    )


def _for_every_member(band: Array, b: Array) -> list[Array]:
    """Gives `b` the type of the solution, as a linear solve needs, and `band` its rank."""
    band = lax.expand_dims(band, range(b.ndim - band.ndim))
    b = lax.expand_dims(b, range(band.ndim - b.ndim))
    zeros = jnp.zeros_like(band).sum((-2, -1), keepdims=True)
    return varying_alike(band, b + zeros)


def solve_general(ab: Array, b: Array, subdiagonals: int) -> Array:
    ab, b = _for_every_member(ab, b)
    lu, pivots = GBTRF(lax.stop_gradient(ab), subdiagonals=subdiagonals)

    def solve(transpose: bool, _: Any, x: Array) -> Array:
        return GBTRS(lu, pivots, x, subdiagonals=subdiagonals, transpose=transpose)[0]

    return lax.custom_linear_solve(
        functools.partial(bands.times, ab, ab.shape[-2] - 1 - subdiagonals),
        b,
        functools.partial(solve, False),
        functools.partial(solve, True),
    )


def solve_definite(ab: Array, b: Array, lower: bool) -> Array:
    ab, b = _for_every_member(ab, b)
    (factor,) = PBTRF(lax.stop_gradient(ab), lower=lower)

    def product(x: Array) -> Array:
        band = bands.lower_form(ab, lower)
        strict = keep(indices(band, -2) > 0, band)
        diagonal = band[..., :1, :].real.astype(band.dtype).mT
        return diagonal * x + bands.times(strict, 0, x) + bands.adjoint_times(strict, x)

    return solve_self_adjoint(product, lambda x: PBTRS(factor, x, lower=lower)[0], b)


@derivatives.jvp(PBTRF)
def _pbtrf_jvp(primals: Any, tangents: Any, *, lower: bool) -> Any:
    # The closed form has dense intermediates, whereas the recurrence stays within the band.
    recurrence = functools.partial(band_loops.band_cholesky, lower=lower)
    return PBTRF(*primals, lower=lower), [jax.jvp(recurrence, list(primals), tangents)[1]]


@derivatives.jvp(PBTRS)
def _pbtrs_jvp(primals: Any, tangents: Any, *, lower: bool) -> Any:
    (factor, b), (dfactor, db) = primals, tangents
    (x,) = PBTRS(factor, b, lower=lower)
    change = None
    if dfactor is not None:
        left, dleft = (bands.lower_form(f, lower) for f in (factor, dfactor))
        change = bands.times(dleft, 0, bands.adjoint_times(left, x))
        change += bands.times(left, 0, bands.adjoint_times(dleft, x))
    return [x], PBTRS(factor, minus(db, change), lower=lower)


@derivatives.transpose(PBTRS)
def _pbtrs_transpose(factor: Array, b: Array, *, lower: bool) -> Array:
    return PBTRS(factor, b.conj(), lower=lower)[0].conj()
