"""An ODE ensemble and a batch of filters, each in JAX and by hand in the CUDA file of its name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
from jax import Array


class Program(NamedTuple):
    member: Callable[..., Array]
    arguments: tuple[Array, ...]
    constants: dict[str, int | float]  # For the CUDA file.
    tolerance: dict[str, float]  # Of two correct implementations, by dtype.


def oscillators(batch: int) -> Program:
    """Van der Pol's equation by the adaptive method of Bogacki and Shampine."""
    end, tolerance = 10.0, 1e-5

    def solve(mu: Array) -> Array:
        def field(y: Array) -> Array:
            return jnp.stack([y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]])

        def step(state: Any) -> Any:
            t, h, y, k1 = state
            h = jnp.minimum(h, end - t)
            k2 = field(y + h / 2 * k1)
            k3 = field(y + 0.75 * h * k2)
            following = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3)
            k4 = field(following)
            error = h / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4)
            ratio = jnp.max(jnp.abs(error) / (1 + jnp.abs(y))) / tolerance
            t, y, k1 = (
                jnp.where(ratio <= 1, new, old)
                for new, old in ((t + h, t), (following, y), (k4, k1))
            )
            return t, h * jnp.clip(0.9 / jnp.cbrt(ratio), 0.2, 5), y, k1

        start = jnp.array([2.0, 0.0])
        return jax.lax.while_loop(lambda s: s[0] < end, step, (0.0, 0.01, start, field(start)))[2]

    damping = jax.random.uniform(jax.random.key(0), (batch,), minval=0.5, maxval=2)
    constants = {"kEnd": end, "kTolerance": tolerance}
    # Rounding can flip one of the solver's decisions.
    return Program(solve, (damping,), constants, {"float32": 1e-2, "float64": 1e-3})


def filters(batch: int) -> Program:
    """The log-likelihood of a Kalman filter with 6 states, 3 of them observed, over 50 steps."""
    n, m, steps = 6, 3, 50

    def likelihood(f: Array, h: Array, ys: Array) -> Array:
        def step(state: Any, y: Array) -> Any:
            x, p, total = state
            x, p = f @ x, f @ p @ f.T + 0.1 * jnp.eye(n)
            factor = jnp.linalg.cholesky(h @ p @ h.T + jnp.eye(m))
            w = jsl.solve_triangular(factor, h @ p, lower=True).T
            r = jsl.solve_triangular(factor, y - h @ x, lower=True)
            total -= 0.5 * r @ r + jnp.log(jnp.diag(factor).prod())
            return (x + w @ r, p - w @ w.T, total), None

        return jax.lax.scan(step, (jnp.zeros(n), jnp.eye(n), 0.0), ys)[0][2]

    keys = jax.random.split(jax.random.key(1), 3)
    f = jax.random.uniform(keys[0], (batch, n, n), minval=-1 / n, maxval=1 / n)
    h, ys = jax.random.normal(keys[1], (batch, m, n)), jax.random.normal(keys[2], (batch, steps, m))
    constants: dict[str, int | float] = {"kN": n, "kM": m, "kSteps": steps}
    return Program(likelihood, (f, h, ys), constants, {"float32": 1e-3, "float64": 1e-9})


PROGRAMS = {make.__name__: make for make in (oscillators, filters)}
