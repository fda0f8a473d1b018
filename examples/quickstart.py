"""Fits many Kalman filters by gradient, on stock JAX and then after one `jaxkernels.enable()`.

The program itself is plain JAX, and is the same both times.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels

MODELS, STEPS, STATES, SENSORS = 512, 100, 4, 2


def log_likelihood(dynamics: Array, sensors: Array, readings: Array) -> Array:
    def step(belief: tuple[Array, Array], reading: Array) -> Any:
        mean, covariance = belief
        mean = dynamics @ mean
        covariance = dynamics @ covariance @ dynamics.T + 0.1 * jnp.eye(STATES)
        surprise = reading - sensors @ mean
        spread = sensors @ covariance @ sensors.T + jnp.eye(SENSORS)
        gain = jnp.linalg.solve(spread, sensors @ covariance).T
        misfit = surprise @ jnp.linalg.solve(spread, surprise) + jnp.linalg.slogdet(spread)[1]
        return (mean + gain @ surprise, covariance - gain @ spread @ gain.T), -misfit / 2

    return jax.lax.scan(step, (jnp.zeros(STATES), jnp.eye(STATES)), readings)[1].mean()


def make_problem() -> list[Array]:
    rng = np.random.default_rng(0)
    dynamics = 0.9 * np.linalg.qr(rng.normal(size=(MODELS, STATES, STATES)))[0]
    sensors = rng.normal(size=(MODELS, SENSORS, STATES))
    readings = rng.normal(size=(MODELS, STEPS, SENSORS))
    return [jnp.asarray(x, jnp.float32) for x in (dynamics, sensors, readings)]


def measure(run: Callable[[], Array]) -> tuple[Array, float]:
    """The result, and the milliseconds that it takes once compiled."""
    result, times = run().block_until_ready(), []
    for _ in range(7):
        start = time.perf_counter()
        run().block_until_ready()
        times.append(time.perf_counter() - start)
    return result, 1e3 * statistics.median(times)


def main() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # A GPU would round to TF32.
    problem = make_problem()
    gradients = jax.jit(jax.vmap(jax.grad(log_likelihood)))
    print(f"{MODELS} filters of {STEPS} steps on {jax.devices()[0].device_kind}\n")

    expected, stock_time = measure(lambda: gradients(*problem))
    jaxkernels.enable()
    result, our_time = measure(lambda: gradients(*problem))

    explanation = jaxkernels.explain(gradients, *problem)
    print(*explanation.regions or [explanation], sep="\n", end="\n\n")
    print(f"stock JAX   {stock_time:7.2f} ms")
    print(f"jaxkernels  {our_time:7.2f} ms")
    print(f"speed-up    {stock_time / our_time:7.1f}x")
    difference = float(jnp.abs(result - expected).max() / jnp.abs(expected).max())
    if not difference < 1e-3:
        raise SystemExit(f"the results differ by {difference:.1e}")
    print(f"the results agree to {difference:.1e}")


if __name__ == "__main__":
    main()
