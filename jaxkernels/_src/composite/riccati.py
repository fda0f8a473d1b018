"""The algebraic Riccati equations.

The solution comes from the stable deflating subspace of an extended pencil, which inverts neither
a nor r (Van Dooren, 1981), after a scaling that keeps its structure (Benner, 2001). The equation's
linearisation is a Lyapunov equation in the closed loop. It gives a step of Newton's method, and
every derivative.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxkernels._src.composite import lyapunov
from jaxkernels._src.composite.regions import region
from jaxkernels._src.composite.schur_functions import Schur, complex_schur
from jaxkernels._src.core import matrices
from jaxkernels._src.core.matrices import adjoint, hermitian_part, nan_unless
from jaxkernels._src.core.scaling import magnitude, over, power_of_two_below, times
from jaxkernels._src.primitives.balancing import GEBAL
from jaxkernels._src.primitives.in_double import in_double
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.qr import GEQRF
from jaxkernels._src.primitives.qz import GGES, TGSEN
from jaxkernels._src.primitives.reflectors import ORMQR
from jaxkernels._src.primitives.solve import GESV, INV


class Plant(NamedTuple):
    """All have one batch shape, and q and r are Hermitian. Without e, it is the identity."""

    a: Array
    b: Array
    q: Array
    r: Array
    e: Array | None
    s: Array

    def times_e(self, x: Array) -> Array:
        return x if self.e is None else matmul(x, self.e)

    def over_e_adjoint(self, x: Array) -> Array:
        """e^-H x."""
        return x if self.e is None else GESV(adjoint(self.e), x)[0]


def _norm(a: Array) -> Array:
    return jnp.abs(a).sum(-2).max(-1, initial=0)


def _blocks(*rows: list[Array]) -> Array:
    return jnp.concatenate([jnp.concatenate(row, -1) for row in rows], -2)


def _pencil(discrete: bool, plant: Plant) -> tuple[Array, Array, Array]:
    """For (state, costate, input): the two matrices without the input's columns, and those."""
    a, b, q, r, e, s = plant
    zero, flat = jnp.zeros_like(a), jnp.zeros_like(b.mT)
    e = zero + matrices.identity_like(a) if e is None else e
    if discrete:
        h = _blocks([a, zero], [-q, adjoint(e)], [adjoint(s), flat])
        j = _blocks([e, zero], [zero, adjoint(a)], [flat, -adjoint(b)])
    else:
        h = _blocks([a, zero], [-q, -adjoint(a)], [adjoint(s), adjoint(b)])
        j = _blocks([e, zero], [zero, adjoint(e)], [flat, flat])
    return h, j, _blocks([b], [-s], [r])


def _state_scales(discrete: bool, plant: Plant) -> Array:
    """Balances the pencil, as nearly as scaling the costate inversely to the state allows."""
    n = plant.a.shape[-1]
    h, j, inputs = map(jnp.abs, _pencil(discrete, plant))
    sizes = _blocks([h + j, inputs])
    sizes = matrices.keep(matrices.diagonal_offsets(sizes) != 0, sizes)
    roots = jnp.sqrt(GEBAL(sizes, permute=False, scale=True)[1])
    return power_of_two_below(roots[..., n : 2 * n] / roots[..., :n] * 1.2)


def _from_subspace(discrete: bool, plant: Plant) -> Array:
    n, m = plant.b.shape[-2:]
    h, j, inputs = _pencil(discrete, plant)
    (both,) = ORMQR(*GEQRF(inputs), _blocks([h, j]), left=True, adjoint=True)
    *form, alpha, beta = GGES(
        both[..., m:, : 2 * n], both[..., m:, 2 * n :], left=False, right=True
    )
    stable = region("riccati", "iuc" if discrete else "lhp", alpha, beta)
    z = TGSEN(*form, stable.astype(jnp.int32))[3]
    state, costate = z[..., :n, :n], z[..., n:, :n]
    state = state if plant.e is None else matmul(plant.e, state)
    # The subspace of a Hermitian solution is Lagrangian. Eigenvalues on the border spoil that.
    pairing = matmul(adjoint(state), costate)
    eps = float(jnp.finfo(z.dtype).eps)
    lagrangian = _norm(pairing - adjoint(pairing)) <= jnp.maximum(_norm(pairing) / 10, 512 * eps)
    return nan_unless(lagrangian, hermitian_part(GESV(adjoint(state), adjoint(costate))[0]))


def _terms(discrete: bool, plant: Plant, x: Array) -> tuple[list[Array], Array]:
    """The terms whose sum is the residual, and the gain k of the feedback u = -k x."""
    a, b, q, r, _, s = plant
    xe = plant.times_e(x)
    if discrete:
        xa = matmul(x, a)
        terms = [matmul(adjoint(a), xa), -plant.times_e(adjoint(xe))]
        coupling, r = matmul(adjoint(b), xa) + adjoint(s), r + matmul(adjoint(b), matmul(x, b))
    else:
        terms = [half := matmul(adjoint(a), xe), adjoint(half)]
        coupling = matmul(adjoint(b), xe) + adjoint(s)
    gain = GESV(r, coupling)[0]
    return [*terms, q, -matmul(adjoint(coupling), gain)], gain


def _total(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])


def _closed_loop(plant: Plant, gain: Array) -> Array:
    """The adjoint of (a - b k) / e."""
    return plant.over_e_adjoint(adjoint(plant.a - matmul(plant.b, gain)))


def _correction(discrete: bool, plant: Plant, loop: Array, form: Schur, residual: Array) -> Array:
    """The change in x that cancels a residual, to first order."""
    c = plant.over_e_adjoint(adjoint(plant.over_e_adjoint(residual)))
    dx = lyapunov.discrete(loop, form, c) if discrete else lyapunov.continuous(loop, form, -c)
    return (dx + adjoint(dx)) / 2


def _growth(discrete: bool, plant: Plant, poles: Array) -> Array:
    """How far the worst pole lies beyond the border, relative to the plant's rates."""
    if discrete:
        return jnp.abs(poles).max(-1, initial=0) - 1
    rate = _norm(plant.over_e_adjoint(adjoint(plant.a)))
    rate = jnp.where(rate > 0, rate, jnp.abs(poles).sum(-1))
    fastest = poles.real.max(-1, initial=-jnp.finfo(poles.dtype).max)
    return jnp.maximum(fastest, -rate) / jnp.where(rate > 0, rate, 1)


def _is_solution(plant: Plant, growth: Array, residual: Array, terms: list[Array]) -> Array:
    """Rounding may move a double pole on the border by the root of epsilon.

    Such a pole may also be one that no input reaches. If it has a cost there is no solution, and
    the subspace gives a matrix whose residual is small only beside its own size.
    """
    eps = float(jnp.finfo(growth.dtype).eps)
    size, cost = _total(list(map(_norm, terms))), _norm(plant.q)
    tight = eps**0.5 * size
    beside_cost = jnp.where(cost > 0, 1e-2 * cost + eps**0.5, tight)  # Here r is about 1.
    allowed = jnp.where(growth < -(eps**0.5), 1e-2 * size, jnp.minimum(tight, beside_cost))
    noise = jnp.where(cost == 0, 512 * eps, 0)  # Every term may then be zero.
    return (growth <= eps**0.5) & (residual <= allowed + noise)


def _is_invertible(a: Array) -> Array:
    a = over(a, magnitude(a))
    return _norm(a) * _norm(INV(a)[0]) * float(jnp.finfo(a.dtype).eps) < 1


def _solution(discrete: bool, plant: Plant) -> Array:
    x = _from_subspace(discrete, plant)
    terms, gain = _terms(discrete, plant, x)
    loop, residual = _closed_loop(plant, gain), _total(terms)
    form = complex_schur(loop)
    refined = x + _correction(discrete, plant, loop, form, residual)
    before, after = _norm(residual), _norm(_total(_terms(discrete, plant, refined)[0]))
    better = after < before / 2
    x = jnp.where(better[..., None, None], refined, x)
    growth = _growth(discrete, plant, matrices.diagonal(form.t))
    good = _is_solution(plant, growth, jnp.where(better, after, before), terms)
    for must_be_invertible in plant.e, None if discrete else plant.r:
        if must_be_invertible is not None:
            good &= _is_invertible(must_be_invertible)
    return nan_unless(good, x)


@functools.cache
def _solver(discrete: bool) -> Callable[..., Array]:
    return lambda a, b, q, r, s, e=None: _solution(discrete, Plant(a, b, q, r, e, s))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solve(discrete: bool, plant: Plant) -> Array:
    """In double precision, as in SciPy. The subspace loses what the solution's condition costs."""
    a, b, q, r, e, s = plant
    return in_double(_solver(discrete), a, b, q, r, s, *([] if e is None else [e]))


@_solve.defjvp
def _solve_jvp(discrete: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (plant,), x = primals, _solve(discrete, *primals)

    def residual(plant: Plant) -> tuple[Array, Array]:
        terms, gain = _terms(discrete, plant, x)
        return _total(terms), gain

    _, change, gain = jax.jvp(residual, primals, tangents, has_aux=True)
    loop = _closed_loop(plant, gain)
    return x, _correction(discrete, plant, loop, complex_schur(loop), change)


def solve(plant: Plant, *, discrete: bool, balanced: bool) -> Array:
    """The stabilising solution, or NaN where there is none."""
    a, b, q, r, e, s = plant
    # Exact changes of units: of the cost, of the dynamics, and then of each state.
    has_r = (r != 0).any((-2, -1), keepdims=True)
    cost = unit = jnp.where(has_r, magnitude(r), magnitude(q))
    q, r, s = (over(m, cost) for m in (q, r, s))
    if e is not None:
        mass = magnitude(e)
        a, b, e = (over(m, mass) for m in (a, b, e))
        unit = unit / mass / mass
    if not balanced:
        return times(_solve(discrete, Plant(a, b, q, r, e, s)), unit)
    scales = _state_scales(discrete, lax.stop_gradient(Plant(a, b, q, r, e, s)))
    rows, columns = scales[..., :, None], scales[..., None, :]
    a, q = times(a, rows / columns), over(over(q, rows), columns)
    e = None if e is None else times(e, rows / columns)
    x = _solve(discrete, Plant(a, times(b, rows), q, r, e, over(s, rows)))
    return times(times(times(x, rows), columns), unit)
