"""Inverse optimal control: which costs explain the feedback gains of a fleet of cart-poles?

Each cart-pole has its own pole, and an LQR controller made from the same unknown weights. Gauss and
Newton's method finds the weights, by differentiating through every plant's Riccati equation.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxkernels.scipy import linalg

GRAVITY = 9.81
# Of the position, the angle and their rates. The force has weight 1.
TRUE_WEIGHTS = np.array([4.0, 20.0, 0.5, 2.0])


def gain(log_weights: Array, mass: Array, length: Array) -> Array:
    """For a pole that stands on a cart of mass 1."""
    falling = jnp.array([[0, -mass], [0, (1 + mass) / length]]) * GRAVITY
    a = jnp.block([[jnp.zeros((2, 2)), jnp.eye(2)], [falling, jnp.zeros((2, 2))]])
    b = jnp.array([[0], [0], [1], [-1 / length]])
    x = linalg.solve_continuous_are(a, b, jnp.diag(jnp.exp(log_weights)), jnp.eye(1))
    return (b * x).sum(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=2048)
    options = parser.parse_args()
    if options.plants < 1:
        parser.error("--plants must be at least 1")
    jax.config.update("jax_enable_x64", True)
    masses, lengths = np.random.default_rng(0).uniform(0.2, 1.5, (2, options.plants))

    @jax.jit
    def slopes_and_gains(log_weights: Array) -> tuple[Array, Array]:
        def gains(log_weights: Array) -> tuple[Array, Array]:
            all_gains = jax.vmap(gain, (None, 0, 0))(log_weights, masses, lengths).ravel()
            return all_gains, all_gains

        return jax.jacfwd(gains, has_aux=True)(log_weights)

    observed = slopes_and_gains(np.log(TRUE_WEIGHTS))[1]
    log_weights = np.zeros(4)
    for step in range(10):
        slopes, gains = slopes_and_gains(log_weights)
        misfit = np.asarray(observed - gains)
        print(f"step {step}: weights {np.exp(log_weights).round(4)}, misfit {misfit.std():.1e}")
        log_weights += np.linalg.lstsq(slopes, misfit)[0].clip(-1, 1)
    if not np.allclose(np.exp(log_weights), TRUE_WEIGHTS):
        raise SystemExit("the weights are wrong")
    print(f"recovered the weights from {options.plants:,} plants")


if __name__ == "__main__":
    main()
