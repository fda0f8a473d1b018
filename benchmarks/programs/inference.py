"""Statistical models in numpyro, blackjax, dynamax and tinygp."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays, keys, orthogonal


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


def numpyro_chains(scale: int) -> Program:
    """Vectorised NUTS chains on a hierarchical model of 6 binomial rates: 8 draws each."""
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    rng = np.random.default_rng(18)
    chains, groups, trials = 256 * scale, 6, 30

    def model(successes: Array) -> None:
        mean = numpyro.sample("mean", dist.Normal(0.0, 1.5))
        spread = numpyro.sample("spread", dist.LogNormal(-1.0, 0.5))
        with numpyro.plate("groups", groups):
            offset = numpyro.sample("offset", dist.Normal())
            numpyro.sample("y", dist.Binomial(trials, logits=mean + spread * offset), obs=successes)

    def sample(key: Array, successes: Array) -> Any:
        kernel = NUTS(model, step_size=0.1, adapt_step_size=False, max_tree_depth=6)
        mcmc = MCMC(
            kernel,
            num_warmup=0,
            num_samples=8,
            num_chains=chains,
            chain_method="vectorized",
            progress_bar=False,
        )
        mcmc.run(key, successes)
        return jax.tree.map(lambda draws: draws.mean(0), mcmc.get_samples())

    successes = rng.binomial(trials, rng.uniform(0.55, 0.85, groups))
    return sample, (jax.random.key(18), *arrays(successes))


def blackjax_nuts(scale: int) -> Program:
    """NUTS chains on a logistic regression (64 cases, 5 weights): moments of 10 draws each."""
    import blackjax

    rng = np.random.default_rng(19)
    chains, m, n = 128 * scale, 64, 5
    design = rng.normal(size=(m, n))
    labels = np.sign(design @ rng.normal(size=n) + rng.logistic(size=m))

    def sample(chain_keys: Array, starts: Array, x: Array, y: Array) -> Any:
        def log_density(w: Array) -> Array:
            return jax.nn.log_sigmoid(y * (x @ w)).sum() - w @ w / 8

        nuts = blackjax.nuts(log_density, 0.1, jnp.ones(n), max_num_doublings=6)

        def step(state: Any, key: Array) -> Any:
            state, info = nuts.step(key, state)
            return state, (state.position, info.acceptance_rate)

        def chain(key: Array, start: Array) -> Any:
            return jax.lax.scan(step, nuts.init(start), jax.random.split(key, 10))[1]

        draws, acceptance = jax.vmap(chain)(chain_keys, starts)
        return draws.mean((0, 1)), draws.std((0, 1)), acceptance.mean()

    return sample, (keys(19, chains), *arrays(0.5 * rng.normal(size=(chains, n)), design, labels))


def dynamax_smoother(scale: int) -> Program:
    """Kalman filtering and smoothing of many series, each with its own model (4 states, 2 seen)."""
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    rng = np.random.default_rng(20)
    batch, steps, n, m = 256 * scale, 100, 4, 2
    model = LinearGaussianSSM(n, m)

    def smooth(dynamics: Array, readout: Array, series: Array) -> Any:
        parameters, _ = model.initialize(
            jax.random.key(0), dynamics_weights=dynamics, emission_weights=readout
        )
        result = model.smoother(parameters, series)
        return result.marginal_loglik, result.smoothed_means, result.smoothed_covariances

    return jax.vmap(smooth), arrays(
        0.95 * orthogonal(rng, (batch,), n),
        rng.normal(size=(batch, m, n)),
        rng.normal(size=(batch, steps, m)),
    )


def dynamax_hmm(scale: int) -> Program:
    """Forward-backward smoothing of many sequences under one Gaussian HMM of 5 states."""
    from dynamax.hidden_markov_model import DiagonalGaussianHMM

    rng = np.random.default_rng(21)
    batch, steps, states, m = 512 * scale, 200, 5, 2
    means = 2 * rng.normal(size=(states, m))
    visited = rng.integers(states, size=(batch, steps // 10)).repeat(10, axis=1)
    model = DiagonalGaussianHMM(states, m)

    def smooth(transitions: Array, means: Array, sequence: Array) -> Any:
        parameters, _ = model.initialize(
            jax.random.key(0),
            initial_probs=jnp.full(states, 1 / states),
            transition_matrix=transitions,
            emission_means=means,
            emission_scale_diags=jnp.ones((states, m)),
        )
        result = model.smoother(parameters, sequence)
        return result.marginal_loglik, result.smoothed_probs, result.trans_probs

    return jax.vmap(smooth, (None, None, 0)), arrays(
        0.9 * np.eye(states) + 0.1 * rng.dirichlet(np.ones(states), states),
        means,
        means[visited] + rng.normal(size=(batch, steps, m)),
    )


def tinygp_light_curves(scale: int) -> Program:
    """Quasiseparable likelihood and gradient of many light curves (200 epochs, 4 parameters)."""
    from tinygp import GaussianProcess
    from tinygp.kernels import quasisep

    rng = np.random.default_rng(22)
    batch, epochs = 128 * scale, 200
    times = rng.uniform(0.05, 0.5, size=(batch, epochs)).cumsum(-1)
    errors = rng.uniform(0.1, 0.3, size=times.shape)
    flux = np.sin(times * rng.uniform(1, 3, (batch, 1))) + errors * rng.normal(size=times.shape)

    def log_likelihood(theta: Array, t: Array, y: Array, error: Array) -> Array:
        frequency, quality, amplitude, drift_time = jnp.exp(theta)
        kernel = quasisep.SHO(frequency, quality, amplitude) + quasisep.Matern32(drift_time, 0.3)
        return GaussianProcess(kernel, t, diag=error**2).log_probability(y)

    theta = np.log([2.0, 3.0, 0.7, 5.0]) + 0.2 * rng.normal(size=(batch, 4))
    return jax.vmap(jax.value_and_grad(log_likelihood)), arrays(theta, times, flux, errors)


def tinygp_dense(scale: int) -> Program:
    """Many dense Gaussian processes on 16 points of a plane: likelihood, gradient, 4 forecasts."""
    from tinygp import GaussianProcess, kernels

    rng = np.random.default_rng(23)
    batch = 1024 * scale
    points = rng.uniform(size=(batch, 20, 2))
    values = np.sin(3 * points.sum(-1)) + 0.2 * rng.normal(size=(batch, 20))

    def condition(theta: Array, x: Array, y: Array, wanted: Array) -> Any:
        amplitude, length, noise = jnp.exp(theta)
        process = GaussianProcess(amplitude * kernels.ExpSquared(length), x, diag=noise)
        log_likelihood, posterior = process.condition(y, wanted)
        return log_likelihood, (posterior.mean, posterior.variance)

    theta = np.log([1.0, 0.4, 0.05]) + 0.2 * rng.normal(size=(batch, 3))
    return jax.vmap(jax.value_and_grad(condition, has_aux=True)), arrays(
        theta, points[:, :16], values[:, :16], points[:, 16:]
    )
