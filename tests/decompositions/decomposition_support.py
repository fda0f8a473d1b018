"""Inputs and checks that the tests of QR, eigh and the SVD share."""

import numpy as np
import pytest

import support
from support import ORDERS, adjoint, assert_small, families, norm, normal, seeded, wide

TALL = (
    (2, 1),
    (4, 3),
    (7, 1),
    (9, 4),
    (20, 12),
    (53, 5),
    (70, 33),
    (256, 32),
    (1024, 8),
    (150, 131),
)
EMPTY = ((0, 3, 3), (2, 0, 0), (2, 4, 0), (2, 0, 4), (2, 40, 0), (2, 0, 140))


def _name(value):
    return "x".join(map(str, value)) if isinstance(value, tuple) else None


def each(name, values):
    return pytest.mark.parametrize(name, values, ids=_name)


def _dtypes(index):
    """One real and one complex dtype, which swap precisions from one shape to the next."""
    return ("float32", "complex128") if index % 2 else ("float64", "complex64")


SQUARES = [
    ((n, n), dtype)
    for index, n in enumerate(ORDERS)
    for dtype in (support.DTYPES if n in (2, 3, 4, 16, 128) else _dtypes(index))
]
each_shape_and_dtype = each(
    "shape, dtype",
    SQUARES
    + [(shape, dtype) for index, shape in enumerate(TALL) for dtype in _dtypes(index)]
    + [(shape[::-1], support.DTYPES[index % 4]) for index, shape in enumerate(TALL)],
)
each_shape_class = each("shape", ((3, 3), (7, 7), (20, 20), (40, 40), (131, 131), (53, 5), (5, 9)))
two_dtypes = pytest.mark.parametrize("dtype", ["float32", "complex128"])


def hard_matrices(shape, dtype):
    """The hard families in this shape, and matrices whose zeros make steps degenerate."""
    rng, k = seeded(shape), min(shape)
    members = list(families.hard(rng, k, dtype).values())
    if max(shape) > k:
        frame = np.linalg.qr(wide(normal(rng, (max(shape), k), dtype)))[0]
        members = [frame @ a for a in members]
        members = [a if a.shape == shape else a.T for a in members]
    # Entries whose squares underflow, beside ones that set the scale.
    faint = np.sqrt(np.finfo(dtype).tiny) * wide(normal(rng, shape, dtype))
    faint[0, 0] = 1
    sparse = normal(rng, shape, dtype) * (rng.random(shape) < 1.5 / max(shape))
    return [*members, np.zeros(shape), np.ones(shape), np.eye(*shape), faint, sparse]


def hard_batch(matrices, dtype):
    batch = np.ascontiguousarray(families.at_every_scale(matrices, dtype)[0])
    parts = batch.view(batch.real.dtype)
    parts[np.abs(parts) < np.finfo(dtype).tiny] = 0  # Kernels may or may not flush subnormals.
    if batch[0].size > 5000 and not support.EMULATING:  # Each family at one scale, in turn.
        count = len(matrices)
        return batch[np.arange(count) % 3 * count + np.arange(count)]
    return batch


def hermitian(a):
    return a / 2 + adjoint(a) / 2


def assert_orthonormal(q):
    """The columns of each matrix."""
    assert_small(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1]), 1, q.dtype, q.shape[-2])


def assert_values(values, expected, a):
    assert values.dtype == a.real.dtype and values.shape == expected.shape
    assert_small((values - expected)[..., None], norm(a), a.dtype, max(a.shape[-2:]))


def assert_qr(a, q, r):
    assert q.dtype == r.dtype == a.dtype and not np.tril(r, -1).any()
    assert_small(wide(q) @ wide(r) - a, norm(a), a.dtype, max(a.shape[-2:]))
    assert_orthonormal(q)


def assert_eigh(a, w, v):
    assert (w.dtype, v.dtype) == (a.real.dtype, a.dtype) and (np.diff(w) >= 0).all()
    assert_small(wide(a) @ wide(v) - wide(v) * w[..., None, :], norm(a), a.dtype, a.shape[-1])
    assert_orthonormal(v)


def assert_svd(a, u, s, vh):
    assert (u.dtype, s.dtype, vh.dtype) == (a.dtype, a.real.dtype, a.dtype)
    assert (np.diff(s) <= 0).all() and not np.signbit(s).any()
    k = s.shape[-1]
    product = (wide(u[..., :k]) * s[..., None, :]) @ wide(vh[..., :k, :])
    assert_small(product - a, norm(a), a.dtype, max(a.shape[-2:]))
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))


def spoil(a):
    """Makes some of nine matrices non-finite, and returns the status that each should get."""
    a[1, 0, 0] = np.inf
    a[3, -1, -1] = np.nan
    a[4, -1, 0] = -np.inf
    a[6] = np.nan
    a[8, 1, 0] = complex(1, np.nan) if np.iscomplexobj(a) else np.nan
    return np.int32([0, -1, 0, -1, -1, 0, -1, 0, -1])
