"""Inputs and checks that the tests of eig and the Schur and Hessenberg forms share."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import support
from support import adjoint, assert_small, families, norm, normal, seeded, tolerance, wide

two_dtypes = pytest.mark.parametrize("dtype", ["float32", "complex128"])
each_kind_of_order = pytest.mark.parametrize("n", (2, 3, 4, 7, 20, 40, 131))


def rotation_blocks(n):
    """The same conjugate pair again and again, and a real value if n is odd."""
    return scipy.linalg.block_diag(*[[[0.6, -0.8], [0.8, 0.6]]] * (n // 2), np.eye(n % 2))


def hard_matrices(n, dtype):
    """The hard families, and matrices on which shifts stall or steps are degenerate."""
    rng = seeded(n)
    members = families.hard(rng, n, dtype)
    random, q = wide(normal(rng, (n, n), dtype)), families.unitary(rng, n, dtype)
    faint = np.sqrt(np.finfo(dtype).tiny) * random  # Squares of these underflow.
    faint[0, 0] = 1
    # Exchanges that are weakly coupled in a ring defeat the usual double shift.
    exchanges = np.eye(n)[np.minimum(np.arange(n) ^ 1, n - 1)] + 1e-3 * members["cyclic"].real
    return [
        *members.values(),
        members["jordan"].T,
        q @ np.eye(n, k=1) @ adjoint(q),
        q @ rotation_blocks(n) @ adjoint(q),
        rotation_blocks(n) + np.eye(n, k=2),
        random - adjoint(random),
        np.triu(random),
        random * (rng.random((n, n)) < 1.5 / n),
        exchanges,
        faint,
        np.zeros((n, n)),
        np.ones((n, n)),
    ]


def hard_batch(n, dtype):
    """Small matrices come at every scale. Larger ones take turns with scales, then with dtypes."""
    batch = np.ascontiguousarray(families.at_every_scale(hard_matrices(n, dtype), dtype)[0])
    parts = batch.view(batch.real.dtype)
    parts[np.abs(parts) < np.finfo(dtype).tiny] = 0  # Kernels may or may not flush subnormals.
    turn = support.DTYPES.index(dtype)
    if n <= 32:
        return batch
    if support.EMULATING:
        return batch[turn::4]
    count = len(batch) // 3
    batch = batch[(np.arange(count) + turn) % 3 * count + np.arange(count)]
    return batch if n <= 64 else batch[turn::4]


def spoil(a):
    """Makes some of nine matrices non-finite, and returns the status that each should get."""
    a[1, 0, 0] = np.inf
    a[3] = np.triu(a[3])  # No step of the iteration reads this one's corner.
    a[3, 0, -1] = np.nan
    a[4, -1, 0] = -np.inf
    a[6] = np.nan
    a[8, 1, 0] = complex(1, np.nan) if np.iscomplexobj(a) else np.nan
    return np.int32([0, -1, 0, -1, -1, 0, -1, 0, -1])


def assert_similar(a, t, z):
    """a = z t z^H, with z unitary."""
    n = a.shape[-1]
    assert_small(wide(z) @ wide(t) @ adjoint(wide(z)) - a, norm(a), t.dtype, n)
    assert_small(adjoint(wide(z)) @ wide(z) - np.eye(n), 1, t.dtype, n)


def assert_schur_form(t):
    """Triangular, but for a real matrix's disjoint blocks: conjugate pairs in standard form."""
    assert not np.tril(t, -1 if np.iscomplexobj(t) else -2).any()
    below, diagonal, above = (np.diagonal(t, k, -2, -1) for k in (-1, 0, 1))
    blocks = below != 0
    assert not (blocks[..., 1:] & blocks[..., :-1]).any()
    assert (diagonal[..., 1:] == diagonal[..., :-1])[blocks].all()
    assert (np.sign(below) == -np.sign(above))[blocks].all()


def schur_values(t):
    """The eigenvalues of matrices in standard Schur form."""
    below, diagonal, above = (np.diagonal(wide(t), k, -2, -1) for k in (-1, 0, 1))
    w, imaginary = diagonal.astype(complex), np.sqrt(np.abs(below)) * np.sqrt(np.abs(above))
    w[..., :-1] += 1j * imaginary
    w[..., 1:] -= 1j * imaginary
    return w


def assert_spectrum(a, w):
    """`w` passes for the spectrum of a nearby matrix, however ill-conditioned that is."""
    n, bound = a.shape[-1], tolerance(a.dtype, a.shape[-1])
    size = np.where(norm(a) > 0, norm(a), 1)
    a, w = wide(a) / size[..., None, None], wide(w) / size[..., None]
    # The power sums show a value that is missing or repeated.
    assert (np.abs(w.sum(-1) - np.trace(a, 0, -2, -1)) <= bound).all()
    assert (np.abs((w * w).sum(-1) - (a * a.swapaxes(-1, -2)).sum((-2, -1))) <= 2 * bound).all()
    sample = w if n <= 8 else w[..., [0, n // 2, -1]] if n <= 32 else w[..., [n // 2]]
    shifted = a[..., None, :, :] - sample[..., None, None] * np.eye(n)
    assert (np.linalg.svd(shifted, compute_uv=False)[..., -1] <= bound).all()


def assert_conjugates_adjacent(w, *vectors):
    """For real matrices. The value with the positive imaginary part comes first."""
    first, second = w.imag > 0, w.imag < 0
    assert not first[..., -1].any() and np.array_equal(np.roll(first, 1, -1), second)
    assert np.array_equal(w[first], w[second].conj())
    # A tiny pair's imaginary parts may have underflowed.
    real = (w.imag == 0) & (np.abs(w) > np.finfo(w.dtype).tiny / np.finfo(w.dtype).eps)
    for v in vectors:
        rows = v.swapaxes(-1, -2)
        assert np.array_equal(rows[first], rows[second].conj())
        assert not rows[real].imag.any()


def assert_eigenvectors(a, w, v):
    """Each column is a right eigenvector of norm 1, whose largest entry is real."""
    assert w.dtype == v.dtype == np.promote_types(a.dtype, np.complex64)
    n, w, v = a.shape[-1], wide(w), wide(v)
    residuals = (wide(a) @ v - v * w[..., None, :]).swapaxes(-1, -2)[..., None]
    assert_small(residuals, norm(a)[..., None], a.dtype, n)
    assert (np.abs(np.linalg.norm(v, axis=-2) - 1) <= tolerance(a.dtype, n)).all()
    largest_real = np.where(v.imag == 0, np.abs(v), 0).max(-2)
    assert (largest_real >= np.abs(v).max(-2) - tolerance(a.dtype, 1)).all()


def assert_same_values(w, expected, atol):
    """Each member of `w` holds the values `expected`, in any order."""
    for member, wanted in zip(*np.broadcast_arrays(np.atleast_2d(w), expected), strict=True):
        distances = np.abs(wide(member)[:, None] - wanted)
        assert distances[scipy.optimize.linear_sum_assignment(distances)].max() <= atol
