"""The Schur and Hessenberg forms, as in `jax.scipy.linalg`. All take batches.

The `lwork`, `overwrite_a` and `check_finite` arguments are accepted and ignored.
"""

import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxkernels._src.composite.regions import as_choice, region
from jaxkernels._src.composite.schur_functions import as_complex
from jaxkernels._src.core.arguments import check_batches, check_square, promote
from jaxkernels._src.core.bands import shifted
from jaxkernels._src.core.matrices import all_finite, diagonal, indices, keep, nan_unless, triu
from jaxkernels._src.core.scaling import over, times
from jaxkernels._src.primitives.qz import TRSEN
from jaxkernels._src.primitives.reflectors import ORGQR
from jaxkernels._src.primitives.schur import GEES, GEHRD


def _eigenvalues(t: Array) -> Array:
    """Of a Schur form whose 2 by 2 blocks are standard. Of a pair, the upper one is first."""
    if jnp.iscomplexobj(t):
        return diagonal(t)
    above, below = (jnp.abs(diagonal(shifted(t, -1, axis))) for axis in (-1, -2))
    height = jnp.sqrt(above) * jnp.sqrt(below)
    return lax.complex(diagonal(t), height - shifted(height, 1))


def _with_partners(chosen: Array, w: Array) -> Array:
    """Choosing either eigenvalue of a real matrix's pair chooses both."""
    return chosen | jnp.where(w.imag > 0, shifted(chosen, -1), (w.imag < 0) & shifted(chosen, 1))


def _takes_two(sort: Callable[..., ArrayLike]) -> bool:
    try:
        inspect.signature(sort).bind(0)
    except TypeError:
        return True
    return False


@functools.partial(
    jax.jit, static_argnames=("output", "lwork", "overwrite_a", "sort", "check_finite")
)
def schur(
    a: ArrayLike,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: str | Callable[..., ArrayLike] | None = None,
    check_finite: bool = True,
) -> list[Array]:
    """T and Z with a = Z T Z^H, for each matrix. A member that is not finite is filled with NaN.

    For real `a` and `output` "real", T has a 2 by 2 block for each pair of conjugate eigenvalues.
    Otherwise it is triangular.

    As in SciPy, `sort` moves some eigenvalues to the top left, and their number is a third result.
    It is "lhp", "rhp", "iuc", "ouc", or an elementwise JAX function of complex eigenvalues. For a
    real form, the function may take their real and imaginary parts instead.
    """
    if output not in ("real", "complex"):
        raise ValueError(f"schur: output must be 'real' or 'complex', got {output!r}")
    precision, (a,) = promote("schur", a=a)
    check_square("schur", "a", a)
    t, z, _ = GEES(as_complex(a) if output == "complex" else a, vectors=True)
    if sort is None:
        return [precision.narrow(t), precision.narrow(z)]
    w, real = _eigenvalues(t), not jnp.iscomplexobj(t)
    if not callable(sort):
        # Unlike ordqz, SciPy's schur counts the imaginary axis as right and the circle as inside.
        chosen = region("schur", sort, w, jnp.ones_like(w.real), closed=("rhp", "iuc"))
    elif real and _takes_two(sort):
        chosen = as_choice("schur", sort(w.real, w.imag), w)
    else:
        chosen = as_choice("schur", sort(w), w)
    chosen = _with_partners(chosen, w) if real else chosen
    t, z = TRSEN(t, z, chosen.astype(jnp.int32))
    count = (chosen & all_finite(t)[..., None]).sum(-1, dtype=jnp.int32)
    return [precision.narrow(t), precision.narrow(z), count]


@functools.partial(jax.jit, static_argnames=("calc_q", "overwrite_a", "check_finite"))
def hessenberg(
    a: ArrayLike, *, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array | tuple[Array, Array]:
    """The upper Hessenberg H with a = Q H Q^H, or (H, Q) if `calc_q`, with LAPACK's signs."""
    precision, (a,) = promote("hessenberg", a=a)
    check_square("hessenberg", "a", a)
    packed, tau = GEHRD(a)
    h = precision.narrow(triu(packed, -1))
    if not calc_q:
        return h
    if a.shape[-1] == 0:
        return h, h
    (trailing,) = ORGQR(packed[..., 1:, :-1], tau)
    q = jnp.pad(trailing, [(0, 0)] * (a.ndim - 2) + [(1, 0)] * 2)
    return h, precision.narrow(jnp.where(indices(q, -2) + indices(q, -1) == 0, 1, q))


def _block_eigenvectors(t: Array) -> tuple[Array, Array, Array]:
    """Where a 2 by 2 block starts on the diagonal, and the two entries of a unit eigenvector of it.

    It belongs to the eigenvalue with the larger imaginary part. Elsewhere it is (1, 0).
    """
    first, above, below = map(diagonal, (t, shifted(t, -1), shifted(t, -1, -2)))
    second = shifted(first, -1)
    eps = float(jnp.finfo(t.dtype).eps)
    starts = jnp.abs(below) > eps * jnp.abs(first) + eps * jnp.abs(second)
    half_gap = jnp.where(starts, first / 2 - second / 2, 1)
    above, below = keep(starts, above), keep(starts, below)
    # The eigenvalues are second + half_gap +- sqrt(half_gap^2 + above below).
    size = jnp.maximum(jnp.abs(half_gap), jnp.sqrt(jnp.abs(above)) * jnp.sqrt(jnp.abs(below)))
    size = lax.stop_gradient(jnp.where(size > 0, size, 1))
    p = over(half_gap, size)
    root = jnp.sqrt(p * p + over(above, size) * over(below, size))
    # For real eigenvalues, the sign that avoids cancellation.
    sign = jnp.where(jnp.abs(root.imag) > jnp.abs(root.real), root.imag, (p.conj() * root).real)
    top = times(p + jnp.where(sign < 0, -root, root), size)
    length = jnp.abs(lax.complex(jnp.abs(top), jnp.abs(below)))
    return starts, over(top, length), over(below, length)


def _rotate_columns(x: Array, starts: Array, cosine: Array, sine: Array) -> Array:
    """Multiplies the two columns of every block by [[cosine, -sine^*], [sine, cosine^*]]."""
    starts, cosine, sine = (lax.expand_dims(y, [-2]) for y in (starts, cosine, sine))
    following = shifted(x, -1)
    return jnp.where(
        shifted(starts, 1),
        shifted(following * cosine.conj() - x * sine.conj(), 1),
        jnp.where(starts, x * cosine + following * sine, x),
    )


@functools.partial(jax.jit, static_argnames="check_finite")
def rsf2csf(T: ArrayLike, Z: ArrayLike, check_finite: bool = True) -> tuple[Array, Array]:
    """Turns each real Schur form into a complex one, whose T is triangular.

    A member whose 2 by 2 blocks overlap is no Schur form, and is filled with NaN.
    """
    t, z = map(as_complex, promote("rsf2csf", T=jnp.asarray(T), Z=jnp.asarray(Z))[1])
    check_square("rsf2csf", "T", t)
    check_square("rsf2csf", "Z", z)
    if t.shape[-1] != z.shape[-1]:
        raise ValueError(f"rsf2csf: Z must have the order of T, {t.shape[-1]}, got shape {z.shape}")
    check_batches("rsf2csf", T=t.shape[:-2], Z=z.shape[:-2])
    t, z = jnp.broadcast_arrays(t, z)
    if t.shape[-1] == 0:
        return t, z
    # The blocks are disjoint, so all their rotations are applied at once.
    # Without the barriers XLA would repeat each stage for every shifted copy that the next reads.
    starts, cosine, sine = lax.optimization_barrier(_block_eigenvectors(t))
    t, z = lax.optimization_barrier([_rotate_columns(x, starts, cosine, sine) for x in (t, z)])
    t = _rotate_columns(t.mT, starts, cosine.conj(), sine.conj()).mT
    disjoint = ~(starts & shifted(starts, 1)).any(-1)
    return nan_unless(disjoint, triu(t)), nan_unless(disjoint, z)
