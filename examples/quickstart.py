"""Gaussian-process prediction at many places, each from its 12 nearest observations.

The same program runs on stock JAX and on jaxkernels: only the `linalg` module differs.
"""

import functools
import statistics
import time
from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels

PLACES, NEIGHBOURS, NOISE = 20_000, 12, 0.05


def matern(distance: np.ndarray) -> np.ndarray:
    return (1 + 5 * distance) * np.exp(-5 * distance)


def make_problem() -> list[Array]:
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-0.5, 0.5, (PLACES, NEIGHBOURS, 2))
    between = np.linalg.norm(offsets[:, :, None] - offsets[:, None], axis=-1)
    covariance = matern(between) + NOISE * np.eye(NEIGHBOURS)
    to_place = matern(np.linalg.norm(offsets, axis=-1))
    observed = np.sin(3 * offsets.sum(-1)) + NOISE**0.5 * rng.normal(size=(PLACES, NEIGHBOURS))
    return [jnp.asarray(x, jnp.float32) for x in (covariance, to_place, observed)]


def predict(linalg: ModuleType, covariance: Array, to_place: Array, observed: Array) -> Array:
    """The mean and the variance at one place."""
    weights = linalg.solve(covariance, to_place)
    return jnp.stack([(weights * observed).sum(), 1 - (weights * to_place).sum()])


def milliseconds(run: Callable[[], Array]) -> float:
    times = []
    for _ in range(15):
        start = time.perf_counter()
        run().block_until_ready()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    problem = make_problem()
    stock, ours = (
        jax.jit(jax.vmap(functools.partial(predict, linalg)))
        for linalg in (jnp.linalg, jaxkernels.linalg)
    )
    print(f"{PLACES:,} systems of order {NEIGHBOURS} on {jax.devices()[0].device_kind}\n")
    print(jaxkernels.explain(ours, *problem), end="\n\n")

    difference = float(jnp.abs(ours(*problem) - stock(*problem)).max())
    stock_time, our_time = (
        milliseconds(lambda: stock(*problem)),
        milliseconds(lambda: ours(*problem)),
    )
    print(f"stock JAX   {stock_time:7.2f} ms")
    print(f"jaxkernels  {our_time:7.2f} ms")
    print(f"speed-up    {stock_time / our_time:7.1f}x")
    if not difference < 1e-3:
        raise SystemExit(f"the results differ by {difference:.1e}")
    print(f"the results agree to {difference:.1e}")


if __name__ == "__main__":
    main()
