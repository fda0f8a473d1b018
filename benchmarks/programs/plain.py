"""Programs that call `jax.numpy.linalg` and `jax.scipy.linalg` themselves."""

from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays, orthogonal, positive_definite


def kalman_grad(scale: int) -> Program:
    """Log-likelihood and gradient of many state-space models (6 states, 3 observed)."""
    rng = np.random.default_rng(0)
    batch, steps, n, m = 128 * scale, 100, 6, 3
    args = arrays(
        0.9 * orthogonal(rng, (batch,), n),
        rng.normal(size=(batch, m, n)),
        rng.normal(size=(batch, steps, m)),
    )

    def loglik(f: Array, h: Array, ys: Array) -> Array:
        def step(carry: Any, y: Array) -> Any:
            x, p = carry
            x, p = f @ x, f @ p @ f.T + 0.1 * jnp.eye(n)
            s, r = h @ p @ h.T + jnp.eye(m), y - h @ x
            c = jsl.cho_factor(s, lower=True)
            k = jsl.cho_solve(c, h @ p).T
            ll = -0.5 * r @ jsl.cho_solve(c, r) - jnp.log(jnp.diag(c[0])).sum()
            p = p - k @ s @ k.T
            return (x + k @ r, 0.5 * (p + p.T)), ll

        return jax.lax.scan(step, (jnp.zeros(n), jnp.eye(n)), ys)[1].mean()

    return jax.vmap(jax.value_and_grad(loglik, argnums=(0, 1))), args


def point_normals(scale: int) -> Program:
    """Normals (as projectors) and curvature from 16 neighbours (3x3 eigh)."""
    rng = np.random.default_rng(2)
    batch = 32768 * scale
    grid = np.stack(np.meshgrid(np.arange(4.0), np.arange(4.0), [0.0]), -1).reshape(16, 3)
    pts = (grid + 0.1 * rng.normal(size=(batch, 16, 3))) @ orthogonal(rng, (batch,), 3)

    def normal(x: Array) -> Any:
        x = x - x.mean(0)
        w, v = jnp.linalg.eigh(x.T @ x)
        return jnp.outer(v[:, 0], v[:, 0]), w[0] / w.sum()

    return jax.vmap(normal), arrays(pts)


def vecchia_gp(scale: int) -> Program:
    """Nearest-neighbour GP likelihood (32x32 Cholesky) and hyperparameter gradient."""
    rng = np.random.default_rng(6)
    batch, n = 1024 * scale, 32
    x = rng.uniform(size=(batch, n, 2))
    dists = np.linalg.norm(x[:, :, None] - x[:, None], axis=-1)

    def nll(theta: Array, dists: Array, y: Array) -> Array:
        amp, length, noise = jnp.exp(theta)
        r = dists / length
        chol = jnp.linalg.cholesky(amp * (1 + r) * jnp.exp(-r) + noise * jnp.eye(n))
        z = jsl.solve_triangular(chol, y[..., None], lower=True)[:, -1, 0]
        return jnp.mean(0.5 * z**2 + jnp.log(chol[:, -1, -1]))

    return jax.value_and_grad(nll), arrays(
        np.log([1.0, 0.2, 0.1]), dists, rng.normal(size=(batch, n))
    )


def stability_map(scale: int) -> Program:
    """Spectral abscissa and radius over a parameter plane (nonsymmetric 8x8 eigvals)."""
    rng = np.random.default_rng(7)
    skew = rng.normal(size=(8, 8))
    # Near-normal, which keeps away from exceptional points.
    basis = np.stack(
        [np.diag(-np.linspace(0.1, 1, 8)) + 2 * (skew - skew.T), *0.1 * rng.normal(size=(2, 8, 8))]
    )

    def growth(basis: Array, params: Array) -> Any:
        w = jnp.linalg.eigvals(basis[0] + jnp.einsum("bk,kij->bij", params, basis[1:]))
        return w.real.max(-1), jnp.abs(w).max(-1)

    return growth, arrays(basis, rng.uniform(-1, 1, size=(8192 * scale, 2)))


def shampoo_roots(scale: int) -> Program:
    """Precondition gradient blocks with inverse fourth roots (128x128 eigh)."""
    rng = np.random.default_rng(9)
    batch, n = 16 * scale, 128

    def root(a: Array) -> Array:
        w, v = jnp.linalg.eigh(a)
        return (v * w**-0.25) @ v.T

    return (
        jax.vmap(lambda left, right, g: root(left) @ g @ root(right)),
        arrays(
            positive_definite(rng, (batch,), n),
            positive_definite(rng, (batch,), n),
            rng.normal(size=(batch, n, n)),
        ),
    )


def flow_logdet(scale: int) -> Program:
    """Newton inversion of a 6-D residual flow, and its log-determinant (solve, slogdet)."""
    rng = np.random.default_rng(11)
    n = 6
    # The mixing matrix makes LU pivot; the residual branch is a contraction.
    args = arrays(
        orthogonal(rng, (), n), 0.6 * orthogonal(rng, (), n), rng.normal(size=(8192 * scale, n))
    )

    def invert(mix: Array, w: Array, y: Array) -> Any:
        def flow(x: Array) -> Array:
            return mix @ (x + jnp.tanh(w @ x))

        def newton(_: Any, x: Array) -> Array:
            return x - jnp.linalg.solve(jax.jacfwd(flow)(x), flow(x) - y)

        x = jax.lax.fori_loop(0, 6, newton, mix.T @ y)
        return x, jnp.linalg.slogdet(jax.jacfwd(flow)(x))[1]

    return jax.vmap(invert, (None, None, 0)), args


def ekf_sequential(scale: int) -> Program:
    """One extended Kalman filter, written naively with inv/solve/slogdet. No batch at all."""
    rng = np.random.default_rng(12)
    n, m = 6, 4
    args = arrays(
        0.9 * orthogonal(rng, (), n), rng.normal(size=(m, n)), rng.normal(size=(10000 * scale, m))
    )

    def run(f: Array, h: Array, ys: Array) -> Any:
        def step(carry: Any, y: Array) -> Any:
            x, p = carry
            jac = f * (1 - jnp.tanh(x) ** 2)
            x, p = f @ jnp.tanh(x), jac @ p @ jac.T + 0.1 * jnp.eye(n)
            s, r = h @ p @ h.T + jnp.eye(m), y - h @ x
            k = p @ h.T @ jnp.linalg.inv(s)
            ll = -0.5 * (r @ jnp.linalg.solve(s, r) + jnp.linalg.slogdet(s)[1])
            p = p - k @ s @ k.T
            return (x + k @ r, 0.5 * (p + p.T)), ll

        (x, p), ll = jax.lax.scan(step, (jnp.zeros(n), jnp.eye(n)), ys)
        return x, p, ll.mean()

    return run, args
