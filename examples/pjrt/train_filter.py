"""Trains an extended Kalman filter for pendulums of unknown friction, and saves it for track.cc.

A small network stands in for the friction. It learns from the sensors' readings alone.
"""

import argparse
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxkernels

PENDULUMS, SUBSTEPS, INTERVAL, SENSOR_NOISE, GUSTS = 256, 8, 0.2, 0.1, 0.05
Weights = tuple[Array, Array]


def advance(weights: Weights, state: Array) -> Array:
    def substep(_: int, state: Array) -> Array:
        angle, rate = state
        friction = weights[1] @ jnp.tanh(weights[0] * rate)
        rate -= INTERVAL / SUBSTEPS * (jnp.sin(angle) + friction)
        return jnp.stack([angle + INTERVAL / SUBSTEPS * rate, rate])

    return jax.lax.fori_loop(0, SUBSTEPS, substep, state)


def update(weights: Weights, mean: Array, covariance: Array, reading: Array) -> tuple[Array, ...]:
    """The next mean and covariance of (angle, rate), and how unlikely the reading was."""
    slopes, mean = jax.jacfwd(lambda x: (advance(weights, x),) * 2, has_aux=True)(mean)
    covariance = slopes @ covariance @ slopes.T + jnp.diag(jnp.array([0, GUSTS**2]))
    surprise, variance = reading - mean[0], covariance[0, 0] + SENSOR_NOISE**2
    gain = covariance[0] / variance
    cost = surprise**2 / variance + jnp.log(variance)
    return mean + gain * surprise, covariance - jnp.outer(gain, gain) * variance, cost


def record(steps: int) -> np.ndarray:
    """Each pendulum's readings."""
    rng, truth = np.random.default_rng(0), (jnp.array([4.0]), jnp.array([0.2]))
    move = jax.jit(jax.vmap(functools.partial(advance, truth)))
    state, readings = rng.normal(0, [1, 0], (PENDULUMS, 2)), []
    for _ in range(steps):
        state = np.asarray(move(state)) + rng.normal(0, [0, GUSTS], state.shape)
        readings.append(rng.normal(state[:, 0], SENSOR_NOISE))
    return np.stack(readings, 1)


@jax.jit
@jax.value_and_grad
def loss(weights: Weights, readings: Array) -> Array:
    def step(belief: tuple[Array, ...], reading: Array) -> tuple[tuple[Array, ...], Array]:
        mean, covariance, cost = update(weights, belief[0], belief[1], reading)
        return (mean, covariance), cost

    start = jnp.zeros(2), jnp.eye(2)
    return jax.vmap(lambda series: jax.lax.scan(step, start, series)[1])(readings).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the module to write")
    path = parser.parse_args().path
    jaxkernels.enable()
    weights, readings = (jnp.linspace(0.5, 6, 4), jnp.zeros(4)), record(40)
    for step in range(61):
        value, gradient = loss(weights, readings)
        weights = jax.tree.map(lambda w, g: w - 0.005 * g, weights, gradient)
        if step % 20 == 0:
            print(f"step {step}: loss {value:.4f}")

    # What the function closes over is saved in the module. Arguments could change after saving.
    deployed = jax.jit(jax.vmap(lambda *state: update(weights, *state)[:2]))
    shapes = [(PENDULUMS, 2), (PENDULUMS, 2, 2), (PENDULUMS,)]
    specs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    exported = jaxkernels.export.export(deployed, platforms=["cpu"])(*specs)
    jaxkernels.export.save(exported, path, fuse=True)
    print(f"saved {path}, of {path.stat().st_size // 1024} KiB")


if __name__ == "__main__":
    main()
