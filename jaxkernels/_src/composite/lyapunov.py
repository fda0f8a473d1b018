"""Lyapunov's equations, by substitution in one complex Schur form (Bartels and Stewart)."""

from jax import Array, lax

from jaxkernels._src.composite.schur_functions import Schur, in_bases, solve_with_forms
from jaxkernels._src.core.matrices import adjoint
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.tangents.linear_maps import varying_alike
from jaxkernels._src.primitives.triangular_functions import TRSTEIN


def continuous(a: Array, form: Schur, c: Array) -> Array:
    """Solves a x + x a^H = c. `form` is that of `a`, and `c` has the whole batch shape."""
    a, form, c = varying_alike(a, form, c)
    return solve_with_forms(a, adjoint(a), c, form, form.adjoint())


def discrete(a: Array, form: Schur, c: Array) -> Array:
    """The same for x - a x a^H = c."""
    a, form, c = varying_alike(a, form, c)

    def solve(left: Schur, right: Schur, y: Array) -> Array:
        return in_bases(lambda f: TRSTEIN(left.t, right.t, f)[0], left.z, right.z, y)

    return lax.custom_linear_solve(
        lambda x: x - matmul(matmul(a, x), adjoint(a)),
        c,
        lambda _, y: solve(form, form.adjoint(), y),
        lambda _, y: solve(form.adjoint(), form, y.mT).mT,
    )
