"""Matrices that are hard for numerical linear algebra."""

import numpy as np

import support
from support import adjoint, normal

SCALES = {4: (1, 1e-18, 1e30), 8: (1, 1e-160, 1e290)}


def unitary(rng, n, dtype):
    return np.linalg.qr(support.wide(normal(rng, (n, n), dtype)))[0]


def with_spectrum(rng, values, dtype):
    """A Hermitian matrix with these eigenvalues."""
    q = unitary(rng, len(values), dtype)
    a = (q * values) @ adjoint(q)
    return (a + adjoint(a)) / 2


def hard(rng, n, dtype):
    """One square matrix of each family, by name, in double precision and of moderate size."""
    i, j = np.indices((n, n))
    grades = np.logspace(0, np.log10(np.finfo(dtype).eps) / 2, n)
    rank = max(n // 2, 1)
    families = {
        "random": normal(rng, (n, n), dtype),
        "wilkinson": np.diag(np.abs(np.arange(n) - (n - 1) / 2)) + (abs(i - j) == 1),
        "frank": (n - np.maximum(i, j)) * (j >= i - 1) / n,
        "kahan": np.sin(1.2) ** i * ((i == j) - np.cos(1.2) * (j > i)),
        "grcar": 1.0 * ((j >= i) & (j <= i + 3)) - (j == i - 1),
        "jordan": 1.0 * ((j == i) | (j == i + 1)),
        "cyclic": 1.0 * (j == (i + 1) % n),
        "graded": grades[:, None] * normal(rng, (n, n), dtype) * grades,
        "clustered": with_spectrum(rng, 1 + np.finfo(dtype).eps * np.arange(n), dtype),
        "rank-deficient": normal(rng, (n, rank), dtype) @ normal(rng, (rank, n), dtype) / n,
    }
    if np.dtype(dtype).kind == "c":  # A unitary similarity keeps what makes them hard.
        phases = np.exp(2j * np.pi * rng.random(n))
        families = {name: phases[:, None] * a * phases.conj() for name, a in families.items()}
    return families


def at_every_scale(matrices, dtype):
    """Stacks the matrices at each of the contract's scales. Returns that, and the scales."""
    matrices = list(matrices)
    pairs = [(a, s) for s in SCALES[np.finfo(dtype).dtype.itemsize] for a in matrices]
    if support.EMULATING and max(matrices[0].shape) > 32:
        pairs = pairs[::7]
    stack = np.stack([support.wide(a) * scale for a, scale in pairs]).astype(dtype)
    return stack, np.array([scale for _, scale in pairs])[:, None, None]
