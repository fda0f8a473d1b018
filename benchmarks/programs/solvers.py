"""Batches of linear systems, fits, roots and minima, by lineax and optimistix."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays


def lineax_calibration(scale: int) -> Program:
    """Weighted least squares (24x6, by QR), and the gradient of a held-out error in the weights."""
    import lineax

    rng = np.random.default_rng(5)
    batch, m, n = 4096 * scale, 24, 6
    design = rng.normal(size=(batch, 2, m, n))
    seen = (design @ rng.normal(size=(batch, 1, n, 1)))[..., 0] + rng.normal(size=(batch, 2, m))

    def held_out_error(weights: Array, a: Array, y: Array) -> Array:
        operator = lineax.MatrixLinearOperator(weights[:, None] * a[0])
        x = lineax.linear_solve(operator, weights * y[0], lineax.QR()).value
        return jnp.mean((a[1] @ x - y[1]) ** 2)

    weights = rng.uniform(0.5, 1.5, size=(batch, m))
    return jax.vmap(jax.value_and_grad(held_out_error)), arrays(weights, design, seen)


def optimistix_lm(scale: int) -> Program:
    """Levenberg-Marquardt fits of a peak on a slope (5 parameters, 48 points)."""
    import optimistix

    rng = np.random.default_rng(4)
    batch, t, guess = 2048 * scale, np.linspace(-3, 3, 48), np.array([2.0, 0, 0.8, 0.5, 0.1])

    def model(p: Any, xp: Any = jnp) -> Any:
        return p[0] * xp.exp(-0.5 * ((t - p[1]) / p[2]) ** 2) + p[3] + p[4] * t

    truth = guess + rng.uniform(-0.25, 0.25, size=(batch, 5))
    samples = model(truth.T[..., None], np) + 0.02 * rng.normal(size=(batch, 48))

    def fit(y: Array) -> Array:
        solver = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
        return optimistix.least_squares(
            lambda p, y: model(p) - y, solver, jnp.asarray(guess), y, max_steps=12, throw=False
        ).value

    return jax.vmap(fit), arrays(samples)


def optimistix_fits(scale: int) -> Program:
    """Levenberg-Marquardt fits of a peak (48 samples, 5 parameters), and the centre's gradient."""
    import optimistix

    rng = np.random.default_rng(8)
    batch, t = 512 * scale, np.linspace(-3, 3, 48)
    guess = np.array([2.0, 0.0, 0.8, 0.5, 0.0])

    def peak(p: Any, xp: Any) -> Any:
        height, centre, width, level, slope = p
        return height * xp.exp(-0.5 * ((t - centre) / width) ** 2) + level + slope * t

    truth = guess + 0.15 * rng.uniform(-1, 1, size=(batch, 5))
    samples = np.stack([peak(p, np) for p in truth]) + 0.02 * rng.normal(size=(batch, t.size))

    def centre(y: Array) -> Array:
        solver = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)
        fit = optimistix.least_squares(
            lambda p, y: peak(p, jnp) - y, solver, jnp.asarray(guess), y, max_steps=32, throw=False
        )
        return fit.value[1]

    return jax.vmap(jax.value_and_grad(centre)), arrays(samples)


def optimistix_roots(scale: int) -> Program:
    """Binding equilibria of 4 species by Newton's method, and an implicit gradient of each."""
    import optimistix

    rng = np.random.default_rng(16)
    batch = 8192 * scale
    # How many of each species make up each of 5 complexes.
    recipes = np.array([[1.0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [2, 0, 0, 1], [1, 1, 1, 0]])
    tolerance = 1e-8 if jax.config.jax_enable_x64 else 1e-4

    def imbalance(log_free: Array, args: tuple[Array, Array]) -> Array:
        log_affinity, totals = args
        bound = jnp.exp(log_affinity + recipes @ log_free)
        return jnp.log((jnp.exp(log_free) + bound @ recipes) / totals)

    def free_share(log_affinity: Array, totals: Array) -> Array:
        solver = optimistix.Newton(rtol=tolerance, atol=tolerance)
        root = optimistix.root_find(imbalance, solver, jnp.log(totals / 2), (log_affinity, totals))
        return jnp.exp(root.value[0]) / totals[0]

    return jax.vmap(jax.value_and_grad(free_share)), arrays(
        rng.uniform(-1, 1, size=(batch, 5)), rng.uniform(0.5, 2, size=(batch, 4))
    )


def optimistix_bfgs(scale: int) -> Program:
    """Ridge-penalised Poisson regressions (40 counts, 6 coefficients), each minimised by BFGS."""
    import optimistix

    rng = np.random.default_rng(17)
    batch, m, n = 1024 * scale, 40, 6
    design = rng.normal(size=(batch, m, n))
    counts = rng.poisson(np.exp(0.3 * design @ rng.normal(size=(batch, n, 1))))[..., 0]
    tolerance = 1e-6 if jax.config.jax_enable_x64 else 1e-4

    def loss(w: Array, data: tuple[Array, Array]) -> Array:
        x, y = data
        log_rate = x @ w
        return jnp.mean(jnp.exp(log_rate) - y * log_rate) + 0.05 * w @ w

    def fit(x: Array, y: Array) -> Array:
        solver = optimistix.BFGS(rtol=tolerance, atol=tolerance)
        return optimistix.minimise(loss, solver, jnp.zeros(n), (x, y), throw=False).value

    return jax.vmap(fit), arrays(design, counts.astype(float))
