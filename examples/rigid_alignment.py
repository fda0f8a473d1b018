"""Rigid alignment of many point sets (Kabsch's method), and the gradient of what is left over.

The same program runs on stock JAX and on jaxkernels: only the `linalg` module differs.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels

POINTS, NOISE = 16, 0.01
# GPUs otherwise round the factors of a float32 product to 10 bits.
jax.config.update("jax_default_matmul_precision", "highest")


def make_problem(count: int) -> tuple[Array, Array, np.ndarray]:
    """Point sets, noisy copies of them that were turned and moved, and the rotations used."""
    rng = np.random.default_rng(0)
    rotations = np.linalg.qr(rng.normal(size=(count, 3, 3)))[0]
    rotations *= np.linalg.det(rotations)[:, None, None]
    source = rng.normal(size=(count, POINTS, 3)) * [3, 2, 1]
    target = source @ rotations + rng.normal(size=(count, 1, 3))
    target += NOISE * rng.normal(size=target.shape)
    return jnp.asarray(source, jnp.float32), jnp.asarray(target, jnp.float32), rotations


def align(linalg: ModuleType, source: Array, target: Array) -> tuple[Array, Array]:
    """The squared distance between two point sets at their best alignment, and its rotation."""
    source, target = source - source.mean(0), target - target.mean(0)
    u, _, vh = linalg.svd(source.T @ target)
    # If u @ vh is a reflection, reversing the weakest direction makes it the best rotation.
    handedness = jnp.sign(linalg.det(jax.lax.stop_gradient(u @ vh)))
    rotation = (u * jnp.where(jnp.arange(3) == 2, handedness, 1)) @ vh
    return ((source @ rotation - target) ** 2).sum(), rotation


def exact_gradient(source: Array, target: Array, rotation: Array) -> Array:
    """The rotation is optimal, so the distance's gradient is as if it were held fixed."""
    misfit = source @ rotation - target
    return 2 * (misfit - misfit.mean(1, keepdims=True)) @ rotation.mT


def milliseconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20_000, help="how many pairs of point sets")
    count = parser.parse_args().sets
    if count < 1:
        parser.error("--sets must be at least 1")
    source, target, true_rotations = make_problem(count)
    print(f"{count:,} pairs of {POINTS} points on {jax.devices()[0].device_kind}\n")

    print(f"{'':14}{'stock JAX':>12}{'jaxkernels':>12}{'speed-up':>10}")
    with_gradient = functools.partial(jax.value_and_grad, has_aux=True)
    for name, transform in ("alignment", lambda fn: fn), ("with gradient", with_gradient):
        stock, ours = (
            jax.jit(jax.vmap(transform(functools.partial(align, linalg))))
            for linalg in (jnp.linalg, jaxkernels.linalg)
        )
        before, after = (milliseconds(functools.partial(f, source, target)) for f in (stock, ours))
        print(f"{name:14}{before:9.2f} ms{after:9.2f} ms{before / after:9.1f}x")

    (_, rotations), gradient = ours(source, target)
    rotation_error = float(jnp.abs(rotations - true_rotations).max())
    gradient_error = float(jnp.abs(gradient - exact_gradient(source, target, rotations)).max())
    print(
        f"\nlargest error: {rotation_error:.1e} in a rotation, {gradient_error:.1e} in a gradient"
    )
    if not (rotation_error < 2 * NOISE and gradient_error < NOISE):
        raise SystemExit("the answer is wrong")
    print("the rotations and the gradients are right")


if __name__ == "__main__":
    main()
