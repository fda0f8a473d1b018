"""Triangular solves."""

from typing import Any

from jax import Array, lax

from jaxkernels._src.core.matrices import apply_op, triangle
from jaxkernels._src.factory import derivatives, stock
from jaxkernels._src.factory.derivatives import minus
from jaxkernels._src.factory.kernel import Kernel
from jaxkernels._src.primitives.product import matmul


def _stock_trsm(
    a: Array,
    b: Array,
    *,
    left: bool,
    lower: bool,
    transpose: bool,
    conjugate: bool,
    unit_diagonal: bool,
) -> list[Array]:
    x = lax.linalg.triangular_solve(
        a,
        b,
        left_side=left,
        lower=lower,
        transpose_a=transpose,
        conjugate_a=conjugate,
        unit_diagonal=unit_diagonal,
    )
    return [x]


TRSM = Kernel("jaxkernels_trsm", fallback=_stock_trsm)


def trsm(
    a: Array,
    b: Array,
    *,
    lower: bool,
    left: bool = True,
    transpose: bool = False,
    conjugate: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves op(a) x = b, or x op(a) = b if not `left`."""
    return TRSM(
        a,
        b,
        left=left,
        lower=lower,
        transpose=transpose,
        conjugate=conjugate,
        unit_diagonal=unit_diagonal,
    )[0]


@derivatives.jvp(TRSM)
def _trsm_jvp(primals: Any, tangents: Any, **flags: bool) -> Any:
    (a, b), (da, db) = primals, tangents
    x = trsm(a, b, **flags)
    change = None
    if da is not None:
        da = triangle(da, flags["lower"], strict=flags["unit_diagonal"])
        da = apply_op(da, flags["transpose"], flags["conjugate"])
        change = matmul(da, x) if flags["left"] else matmul(x, da)
    return [x], [trsm(a, minus(db, change), **flags)]


@derivatives.transpose(TRSM)
def _trsm_transpose(a: Array, cotangent: Array, *, transpose: bool, **flags: bool) -> Array:
    return trsm(a, cotangent, transpose=not transpose, **flags)


@stock.replaces("triangular_solve")
def _replace_triangular_solve(
    a: Any,
    b: Any,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> stock.Replacement:
    flags = {
        "left": left_side,
        "lower": lower,
        "transpose": transpose_a,
        "conjugate": conjugate_a,
        "unit_diagonal": unit_diagonal,
    }
    return stock.Replacement(TRSM, flags)
