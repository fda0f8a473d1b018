"""Hard pencils, and what a generalised Schur form must satisfy."""

import numpy as np

from support import adjoint, assert_small, norm, normal, wide


def unitary(rng, n, dtype):
    return np.linalg.qr(wide(normal(rng, (n, n), dtype)))[0]


def hard_pencils(rng, n, dtype):
    """One of each kind, as two stacks."""

    def draw():
        return wide(normal(rng, (n, n), dtype))

    def disguised(a, b):
        q, z = unitary(rng, n, dtype), unitary(rng, n, dtype)
        return q @ a @ z, q @ b @ z

    eye, shift, cycle = np.eye(n), np.eye(n, k=1), np.roll(np.eye(n), 1, 0)
    graded, half = np.logspace(0, np.log10(np.finfo(dtype).eps), n), np.arange(n) % 2
    large, small = (1e30, 1e-18) if np.finfo(dtype).bits == 32 else (1e290, 1e-160)
    pairs = [
        (draw(), draw()),
        (draw() * large, draw() * small),
        (draw() * small, draw() * large),
        (cycle, eye),  # The usual shifts make no progress.
        (eye, cycle),
        (cycle + 1e-4 * cycle.T, np.diag(1 - 2.0 * half)),
        (draw(), draw() * half),
        (draw(), np.triu(draw(), 1)),
        (draw() * half, draw() * half),  # Singular for every value.
        (draw(), 0 * eye),
        (0 * eye, draw()),
        (draw() * graded, graded[:, None] * draw()),
        (graded[:, None] * draw() * graded, eye),
        disguised(eye + shift, eye),
        disguised(eye, shift),  # One defective infinite eigenvalue.
        disguised(eye, eye),
        disguised(draw(), np.diag(graded)),
        disguised(np.kron(np.eye(n), [[0, 1], [-1, 0]])[:n, :n], eye),
        tuple(rng.integers(-1, 2, (2, n, n))),
    ]
    return [np.stack(side).astype(dtype) for side in zip(*pairs, strict=True)]


def assert_equivalent(a, form, q, z):
    n, dtype = a.shape[-1], form.dtype
    assert_small(wide(q) @ wide(form) @ adjoint(wide(z)) - a, norm(a), dtype, n)
    for basis in q, z:
        assert_small(adjoint(wide(basis)) @ basis - np.eye(n), 1, dtype, n)


def assert_quasi_triangular(s):
    """Returns where its blocks start."""
    starts = np.diagonal(s, -1, -2, -1) != 0
    assert not np.tril(s, -1 if s.dtype.kind == "c" else -2).any()
    assert not (starts[..., 1:] & starts[..., :-1]).any()
    return starts


def assert_generalized_schur(a, b, s, t, q, z):
    assert_equivalent(a, s, q, z)
    assert_equivalent(b, t, q, z)
    starts, diagonal = assert_quasi_triangular(s), np.diagonal(t, 0, -2, -1)
    assert not np.tril(t, -1).any() and not np.diagonal(t, 1, -2, -1)[starts].any()
    assert (diagonal.real >= 0).all() and not diagonal.imag.any()
