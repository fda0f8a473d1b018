"""The functions of make_fixtures.py's cases for the targets of docs/control.md."""

import jax.numpy as jnp

from jaxkernels._src.core.matrices import adjoint, diagonal, identity_like, indices, triu
from jaxkernels._src.primitives.balancing import GEBAL
from jaxkernels._src.primitives.product import matmul
from jaxkernels._src.primitives.qz import GGES, TGEVC, TGSEN, TRSEN
from jaxkernels._src.primitives.triangular_functions import TRSTEIN


def _composed(q, form, z):
    return matmul(matmul(q, triu(form)), adjoint(z))


def _every_third(a):
    return (jnp.zeros(a.shape[:-1], "int32") + indices(a[..., 0], -1)) % 3 // 2


def _gebal(a):
    scales = (64 ** (indices(a, -1) % 3)).astype(a.dtype)
    return GEBAL(a * scales / scales.mT, permute=True, scale=True)


def _gges(a, b):
    s, t, q, z, alpha, beta = GGES(a, b, left=True, right=True)
    return _composed(q, s, z), _composed(q, t, z), (alpha / beta.astype(a.dtype)).sum(-1)


def _tgsen(a, b):
    s, t, q, z, alpha, beta = TGSEN(a, triu(b, 1) + identity_like(b), a, b, _every_third(a))
    return _composed(q, s, z), _composed(q, t, z), alpha / beta.astype(a.dtype)


def _tgevc(a, b):
    (x,) = TGEVC(triu(a), triu(b, 1) + identity_like(b), diagonal(a), jnp.ones_like(a.real[..., 0]))
    return x / diagonal(x)[..., None, :]


def _trsen(a, b):
    t, z = TRSEN(a, b, _every_third(a))
    return _composed(z, t, z), diagonal(t)


FUNCTIONS = {
    "gebal": _gebal,
    "gges": _gges,
    "tgsen": _tgsen,
    "tgevc": _tgevc,
    "trsen": _trsen,
    "trstein": lambda a, b, c: TRSTEIN(a, b, c),
}
