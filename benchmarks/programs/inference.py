"""Statistical models in numpyro, blackjax, dynamax and tinygp."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays


def numpyro_panel(scale: int) -> Program:
    """Log-density and gradient of a Gaussian process for each subject (10 irregular visits)."""
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer.util import log_density

    rng = np.random.default_rng(10)
    subjects, visits = 4096 * scale, 10

    def model(times: Array, y: Array) -> None:
        noise = numpyro.sample("noise", dist.HalfNormal(1.0))
        with numpyro.plate("subjects", subjects):
            length = numpyro.sample("length", dist.LogNormal(0.0, 1.0))
            gaps = jnp.abs(times[:, :, None] - times[:, None]) / length[:, None, None]
            covariance = jnp.exp(-gaps) + noise * jnp.eye(visits)
            numpyro.sample("y", dist.MultivariateNormal(covariance_matrix=covariance), obs=y)

    def density(noise: Array, length: Array, times: Array, y: Array) -> Array:
        return log_density(model, (times, y), {}, {"noise": noise, "length": length})[0]

    return jax.value_and_grad(density, argnums=(0, 1)), arrays(
        0.3,
        rng.uniform(0.5, 2, subjects),
        rng.uniform(0, 5, (subjects, visits)),
        rng.normal(size=(subjects, visits)),
    )
