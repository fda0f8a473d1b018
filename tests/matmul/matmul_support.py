"""The definition of `matmul` in double precision, and a bound on the distance from it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxkernels
from jaxkernels._src.core import registry
from support import on_gpu, to_numpy, wide

TARGET = "jaxkernels_fused_matmul"
BUILT = TARGET in registry.LIBRARIES["cuda"].targets
needs_target = pytest.mark.skipif(not BUILT, reason="the cuBLASLt target is not built")


def runs_target():
    return BUILT and on_gpu()


def draw(rng, shape, dtype, scale=1):
    dtype = jnp.dtype(dtype)
    if dtype.kind == "i":
        return rng.integers(-128, 128, shape).astype(dtype)
    x = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(scale * x, dtype)


def op(x, trans):
    return x if trans == "N" or x.ndim == 1 else x.mT if trans == "T" else x.mT.conj()


def formula(xp, a, b, *, bias=None, activation=None, c=None, alpha=1, beta=0, **options):
    """In NumPy or jax.numpy."""
    x = alpha * (op(a, options.get("trans_a", "N")) @ op(b, options.get("trans_b", "N")))
    x = x if c is None else x + beta * c
    x = x if bias is None else x + bias
    if activation == "gelu":
        return x / 2 * (1 + xp.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return xp.maximum(x, 0) if activation == "relu" else x


def eps(dtype):
    return float(jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.inexact) else 0


def assert_matches(x, arguments, *, read=0.0, summed=None):
    """`read` is the eps to which a and b may be rounded, and `summed` that of the accumulator."""
    given = {k: wide(v) if hasattr(v, "dtype") else v for k, v in arguments.items()}
    expected = formula(np, **given)
    assert x.shape == expected.shape
    linear = given | {"activation": None}
    numeric = np.ndarray | complex | float | int
    sizes = {k: abs(v) if isinstance(v, numeric) else v for k, v in linear.items()}
    terms = formula(np, **sizes)
    # The product, beta c and the bias may be added in the result's dtype.
    rounded = abs(formula(np, **linear | {"c": None, "bias": None}))
    rounded = rounded + formula(np, **sizes | {"alpha": 0})
    k = op(given["a"], given.get("trans_a", "N")).shape[-1]
    summed = min(eps(x.dtype), eps(np.float32)) if summed is None else summed
    bound = (2 * read + (k**0.5 + 4) * summed) * terms + 2 * eps(x.dtype) * rounded
    error = abs(wide(x) - expected)
    described = {k: (v.dtype, v.shape) if hasattr(v, "dtype") else v for k, v in arguments.items()}
    assert (error <= bound).all(), f"{np.nanmax(error / (bound + 1e-300)):.3g} bounds: {described}"


def as_program(calls):
    """One function for many calls, and its operands. NumPy values are traced, and others not."""
    traced = [{k: v for k, v in call.items() if hasattr(v, "shape")} for call in calls]

    def program(traced):
        pairs = zip(calls, traced, strict=True)
        return [jaxkernels.matmul(**call | arrays) for call, arrays in pairs]

    return jax.jit(program), traced


def run(calls):
    program, traced = as_program(calls)
    return to_numpy(program(traced))
