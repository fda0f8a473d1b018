"""Particles, random paths and a recurrent network, with no library but JAX."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from benchmarks.programs.data import Program, arrays, keys, orthogonal


def particle_filter(scale: int) -> Program:
    """Bootstrap filters of stochastic volatility (128 particles, 50 steps), averaged over runs."""
    rng = np.random.default_rng(27)
    batch, particles, steps = 128 * scale, 128, 50
    returns = np.exp(0.5 * np.sin(np.arange(steps) / 6)) * rng.normal(size=steps)

    def run(key: Array, theta: Array, returns: Array) -> Any:
        persistence, volatility = theta

        def step(x: Array, inputs: Any) -> Any:
            key, y = inputs
            move_key, resample_key = jax.random.split(key)
            x = persistence * x + volatility * jax.random.normal(move_key, x.shape)
            log_weights = norm.logpdf(y, scale=jnp.exp(x / 2))
            total = logsumexp(log_weights)
            weights = jnp.exp(log_weights - total)
            marks = (jnp.arange(particles) + jax.random.uniform(resample_key)) / particles
            parents = jnp.minimum(jnp.searchsorted(jnp.cumsum(weights), marks), particles - 1)
            return x[parents], (total - jnp.log(particles), weights @ x)

        start_key, key = jax.random.split(key)
        start = jax.random.normal(start_key, (particles,))
        terms, means = jax.lax.scan(step, start, (jax.random.split(key, steps), returns))[1]
        return terms.sum(), means

    def average(run_keys: Array, thetas: Array, returns: Array) -> Any:
        log_likelihoods, means = jax.vmap(run, (0, 0, None))(run_keys, thetas, returns)
        return log_likelihoods.mean(), means.mean(0)

    thetas = rng.uniform([0.85, 0.2], [0.98, 0.5], size=(batch, 2))
    return average, (keys(27, batch), *arrays(thetas, returns))


def mpm_step(scale: int) -> Program:
    """One material point step of snow: 3x3 SVDs, a scatter to a 32^3 grid and a gather back."""
    rng = np.random.default_rng(28)
    count, cells, dt = 16384 * scale, 32, 1e-4
    dx, density, mu, lam = 1 / cells, 400.0, 6e4, 4e4
    offsets = np.array(list(itertools.product(range(3), repeat=3)))

    def stress(f: Array) -> Any:
        u, s, vt = jnp.linalg.svd(f)
        s = jnp.clip(s, 0.975, 1.0075)  # Strain beyond this is plastic.
        volume = s.prod()
        principal = 2 * mu * (s - 1) * s + lam * (volume - 1) * volume
        return (u * s) @ vt, (u * principal) @ u.T

    def stencil(x: Array) -> Any:
        corner = jnp.floor(x / dx - 0.5).astype(int)
        r = x / dx - corner
        splines = jnp.stack([0.5 * (1.5 - r) ** 2, 0.75 - (r - 1) ** 2, 0.5 * (r - 0.5) ** 2])
        weights = splines[offsets, np.arange(3)].prod(-1)
        return tuple((corner + offsets).T), weights, (offsets - r) * dx

    def step(x: Array, v: Array, affine: Array, f: Array) -> Any:
        f, tau = jax.vmap(stress)(f + dt * affine @ f)
        nodes, weights, arms = jax.vmap(stencil)(x)
        push = affine - 4 * dt / (density * dx**2) * tau
        carried = weights[..., None] * (v[:, None] + jnp.einsum("pij,pnj->pni", push, arms))
        momentum = jnp.zeros((cells, cells, cells, 3)).at[nodes].add(carried)
        mass = jnp.zeros((cells, cells, cells)).at[nodes].add(weights)
        grid = momentum / jnp.maximum(mass, 1e-12)[..., None] + dt * jnp.array([0, 0, -9.81])
        grid = grid.at[:, :, :4, 2].max(0)  # The floor.
        gathered = weights[..., None] * grid[nodes]
        v = gathered.sum(1)
        return x + dt * v, v, 4 / dx**2 * jnp.einsum("pni,pnj->pij", gathered, arms), f

    return step, arrays(
        rng.uniform(0.1, 0.5, size=(count, 3)),
        np.array([0, 0, -1]) + 0.3 * rng.normal(size=(count, 3)),
        rng.normal(size=(count, 3, 3)),
        orthogonal(rng, (count,), 3) @ (np.eye(3) + 0.02 * rng.normal(size=(count, 3, 3))),
    )


def monte_carlo_paths(scale: int) -> Program:
    """Prices of Asian and lookback options from Heston paths of 128 steps."""
    paths, steps, rate = 4096 * scale, 128, 0.03
    dt = 1 / steps

    def payoffs(key: Array, model: Array, strikes: Array) -> Any:
        reversion, level, roughness, correlation = model

        def step(state: Any, key: Array) -> Any:
            spot, variance, total, highest = state
            z = jax.random.normal(key, (2,))
            positive = jnp.maximum(variance, 0)
            deviation = jnp.sqrt(positive * dt)
            mixed = correlation * z[0] + jnp.sqrt(1 - correlation**2) * z[1]
            spot *= jnp.exp((rate - positive / 2) * dt + deviation * z[0])
            variance += reversion * (level - positive) * dt + roughness * deviation * mixed
            return (spot, variance, total + spot, jnp.maximum(highest, spot)), None

        start = 100.0, level, 0.0, 100.0
        spot, _, total, highest = jax.lax.scan(step, start, jax.random.split(key, steps))[0]
        return jnp.maximum(total / steps - strikes, 0), highest - spot

    def prices(path_keys: Array, model: Array, strikes: Array) -> Any:
        paid = jax.vmap(payoffs, (0, None, None))(path_keys, model, strikes)
        return tuple(jnp.exp(-rate) * each.mean(0) for each in paid)

    return prices, (keys(29, paths), *arrays([2.0, 0.04, 0.3, -0.7], [90.0, 100.0, 110.0]))


def rnn_grad(scale: int) -> Program:
    """Gradient in the shared weights of a GRU of 8 units that forecasts series of 64 steps."""
    rng = np.random.default_rng(30)
    batch, steps, n, m = 1024 * scale, 64, 8, 2
    phases = rng.uniform(0.1, 0.5, (batch, 1, m)) * np.arange(steps + 1)[:, None]
    series = np.sin(phases) + 0.1 * rng.normal(size=phases.shape)
    sizes = {"gates": (2 * n, n + m), "candidate": (n, n + m), "readout": (m, n)}
    layers = {name: arrays(0.3 * rng.normal(size=s), np.zeros(s[0])) for name, s in sizes.items()}

    def error(layers: Any, series: Array) -> Array:
        def dense(name: str, *inputs: Array) -> Array:
            weights, bias = layers[name]
            return weights @ jnp.concatenate(inputs) + bias

        def step(h: Array, x: Array) -> Any:
            update, reset = jnp.split(jax.nn.sigmoid(dense("gates", h, x)), 2)
            h = (1 - update) * h + update * jnp.tanh(dense("candidate", reset * h, x))
            return h, dense("readout", h)

        forecasts = jax.lax.scan(step, jnp.zeros(n), series[:-1])[1]
        return jnp.mean((forecasts - series[1:]) ** 2)

    def loss(layers: Any, batch: Array) -> Array:
        return jax.vmap(error, (None, 0))(layers, batch).mean()

    return jax.value_and_grad(loss), (layers, *arrays(series))
