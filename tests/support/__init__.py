"""Inputs and error measures that the tests share."""

import zlib

import jax
import numpy as np
import pytest

EMULATING = False  # Set by conftest.py.

DTYPES = ("float32", "float64", "complex64", "complex128")
# Each unrolled order, each GPU tile, both sides of the change to LAPACK, and awkward ones between.
ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 23, 32, 47, 64, 70, 128, 131)

each_dtype = pytest.mark.parametrize("dtype", DTYPES)
each_order = pytest.mark.parametrize("n", ORDERS)
# One order for each kind of kernel.
each_size_class = pytest.mark.parametrize("n", (3, 7, 40, 131))


def on_gpu():
    return jax.default_backend() == "gpu"


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(rng, shape, dtype):
    x = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.standard_normal(shape)
    return np.asarray(x, dtype)


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def well_conditioned(rng, shape, dtype):
    """Random, with rows in an order that makes pivoting necessary."""
    m, n = shape[-2:]
    a = normal(rng, shape, dtype) / np.sqrt(max(m, n, 1)) + 4 * np.eye(m, n)
    order = rng.random(shape[:-1]).argsort(-1)
    return np.take_along_axis(a, order[..., None], -2).astype(dtype)


def positive_definite(rng, shape, dtype):
    a = wide(normal(rng, shape, dtype))
    a = a @ adjoint(a) / max(shape[-1], 1) + np.eye(shape[-1])
    return ((a + adjoint(a)) / 2).astype(dtype)


def wide(x):
    """In double precision, where references are computed."""
    x = np.asarray(x)
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def norm(a):
    """The Frobenius norm of each matrix, at any scale."""
    a = np.abs(wide(a))
    scale = np.maximum(a.max((-2, -1), keepdims=True, initial=0), 1e-300)
    return np.sqrt(((a / scale) ** 2).sum((-2, -1))) * scale[..., 0, 0]


def tolerance(dtype, n):
    """The contract's bound on backward errors."""
    return 20 * max(n, 1) * np.finfo(dtype).eps


def assert_small(residual, reference, dtype, n):
    """For each matrix, norm(residual) is within the contract's bound of the size `reference`."""
    error, bound = norm(residual), tolerance(dtype, n) * reference
    bad = np.flatnonzero(~(error <= bound))
    assert not bad.size, f"members {bad} exceed the bound by {(error / bound).ravel()[bad]}"


def assert_solves(a, x, b):
    """x solves a x = b with a small backward error."""
    residual = wide(a) @ wide(x) - wide(b)
    assert_small(residual, norm(a) * norm(x) + norm(b), x.dtype, a.shape[-1])


def assert_trees_close(actual, expected, tol):
    """The same structure, shapes and dtypes, and values within `tol` of each leaf's largest."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if x.dtype != jax.dtypes.float0:
            atol = tol * np.abs(wide(y)).max(initial=0)
            np.testing.assert_allclose(wide(x), wide(y), rtol=0, atol=atol, equal_nan=False)


def to_numpy(tree):
    return jax.tree.map(np.asarray, tree)


def one_by_one(fn, *arrays):
    """Calls `fn` on each member alone, which takes the kernels' paths for a single matrix."""
    results = [to_numpy(fn(*member)) for member in zip(*arrays, strict=True)]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def both_ways(fn, *arrays):
    """The results of `fn` on the whole batch, then one member at a time."""
    yield to_numpy(fn(*arrays))
    if not EMULATING:  # CUDA has no separate paths, and emulating it is slow.
        yield one_by_one(fn, *arrays)


def batch_size(n):
    """Enough for several vectors or blocks, and a tail."""
    return 37 if n <= 32 else 3 if EMULATING else 19
