"""Heat diffuses down many columns of soil, and each column's diffusivity is recovered from the end.

Every step is implicit: one tridiagonal solve for each column. The fit differentiates through them.
"""

import argparse

import jax
import jax.numpy as jnp
from jax import Array

import jaxkernels

LAYERS, STEPS = 64, 20


def final_profile(log_diffusivity: Array) -> Array:
    """Backward Euler, from a warm top layer, with no flux through either end."""
    depth = jnp.arange(LAYERS)
    rate = jnp.exp(log_diffusivity - depth / LAYERS)  # Between a layer and the one above it.
    above = jnp.where(depth > 0, rate, 0)
    below = jnp.roll(above, -1)

    def step(heat: Array, _: None) -> tuple[Array, None]:
        return jaxkernels.lax.linalg.tridiagonal_solve(
            -above, 1 + above + below, -below, heat
        ), None

    return jax.lax.scan(step, jnp.eye(LAYERS, 1), length=STEPS)[0][:, 0]


def improve(guess: Array, observed: Array) -> Array:
    """A step of Gauss and Newton's method."""
    profile, slope = jax.jvp(final_profile, (guess,), (jnp.ones_like(guess),))
    return guess + slope @ (observed - profile) / (slope @ slope)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=10_000)
    columns = parser.parse_args().columns

    truth = jax.random.uniform(jax.random.key(0), (columns,), minval=-1, maxval=1)
    observed = jax.jit(jax.vmap(final_profile))(truth)
    guess, improve_all = jnp.zeros(columns), jax.jit(jax.vmap(improve))
    for _ in range(6):
        guess = improve_all(guess, observed)
    error = float(jnp.abs(guess - truth).max())
    if not error < 1e-3:
        raise SystemExit(f"the fit is off by {error:.1e}")
    print(f"recovered {columns} diffusivities, to a relative error of {error:.1e}")


if __name__ == "__main__":
    main()
