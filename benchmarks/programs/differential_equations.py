"""Ensembles of differential equations, solved by diffrax."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays, keys


def diffrax_stiff(scale: int) -> Program:
    """Ensemble of HIRES stiff kinetics (8 species), adaptive Kvaerno5."""
    import diffrax

    rng = np.random.default_rng(3)
    rates = 280.0 * rng.uniform(0.8, 1.2, size=64 * scale)

    def field(t: Any, y: Any, k: Any) -> Array:
        r = k * y[5] * y[7]
        return jnp.stack(
            [
                -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
                1.71 * y[0] - 8.75 * y[1],
                -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
                8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
                -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
                -r + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
                r - 1.81 * y[6],
                -r + 1.81 * y[6],
            ]
        )

    rtol = 1e-5 if jax.config.jax_enable_x64 else 1e-3

    def solve(k: Array) -> Array:
        y0 = jnp.array([1.0, 0, 0, 0, 0, 0, 0, 0.0057])
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Kvaerno5(),
            0.0,
            50.0,
            1e-3,
            y0,
            args=k,
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 100),
        ).ys[0]

    return jax.vmap(solve), arrays(rates)


def diffrax_grad(scale: int) -> Program:
    """Sensitivity to its rates of a chain of 12 stiff reactions, by fixed implicit steps."""
    import diffrax

    rng = np.random.default_rng(4)
    rates = np.logspace(-1, 3, 12) * rng.uniform(0.5, 2, size=(256 * scale, 12))

    def field(t: Any, y: Any, k: Any) -> Array:
        flow = k * y / (1 + y)
        return jnp.roll(flow, 1) - flow

    def remaining(k: Array) -> Array:
        newton = diffrax.VeryChord(rtol=1e-4, atol=1e-6, norm=lambda e: jnp.abs(e).max())
        solver = diffrax.Kvaerno3(root_finder=newton)
        start = 0.1 / (1 + k)
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field), solver, 0.0, 1.0, 0.0625, start, args=k, max_steps=16
        )
        return solution.ys[0, 0]

    return jax.vmap(jax.value_and_grad(remaining)), arrays(rates)


def diffrax_ensemble(scale: int) -> Program:
    """Seasonally forced SEIR epidemics by adaptive Tsit5, each saved once a week for a year."""
    import diffrax

    rng = np.random.default_rng(13)
    # Per day: transmission, its seasonal swing, onset, recovery, and loss of immunity.
    rates = np.array([0.4, 0.2, 0.25, 0.15, 0.005]) * rng.uniform(0.7, 1.4, size=(1024 * scale, 5))
    rtol = 1e-6 if jax.config.jax_enable_x64 else 1e-4

    def field(t: Any, y: Any, rates: Any) -> Array:
        susceptible, exposed, infectious, recovered = y
        beta, swing, onset, recovery, waning = rates
        infected = beta * (1 + swing * jnp.cos(2 * jnp.pi * t / 364)) * susceptible * infectious
        flows = jnp.stack([infected, onset * exposed, recovery * infectious, waning * recovered])
        return jnp.roll(flows, 1) - flows

    def solve(rates: Array) -> Array:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Tsit5(),
            0.0,
            364.0,
            None,
            jnp.array([0.999, 0.0, 0.001, 0.0]),
            args=rates,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 364, 53)),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 1000),
        ).ys

    return jax.vmap(solve), arrays(rates)


def _oscillator_fit(batch: int, adjoint: Any) -> Program:
    import diffrax

    rng = np.random.default_rng(14)
    times = np.linspace(0.5, 4, 8)
    starts = rng.uniform(-1.5, 1.5, size=(batch, 2))
    seen = starts[:, :1] * np.cos(times) + starts[:, 1:] * np.sin(times)
    seen = seen * np.exp(-0.1 * times) + 0.05 * rng.normal(size=seen.shape)
    rtol = 1e-6 if jax.config.jax_enable_x64 else 1e-4

    def field(t: Any, y: Any, parameters: Any) -> Array:
        x, v = y
        damping, stiffness, hardening, force, frequency = parameters
        spring = stiffness * x + hardening * x**3
        return jnp.stack([v, force * jnp.sin(frequency * t) - damping * v - spring])

    def positions(parameters: Array, start: Array) -> Array:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Dopri5(),
            0.0,
            4.0,
            0.05,
            start,
            args=parameters,
            saveat=diffrax.SaveAt(ts=jnp.asarray(times)),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol),
            adjoint=adjoint,
        ).ys[:, 0]

    def loss(parameters: Array, starts: Array, seen: Array) -> Array:
        return jnp.mean((jax.vmap(positions, (None, 0))(parameters, starts) - seen) ** 2)

    return jax.value_and_grad(loss), arrays([0.3, 0.8, 0.4, 0.2, 1.3], starts, seen)


def diffrax_checkpointed(scale: int) -> Program:
    """Gradient in 5 shared parameters of many Duffing trajectories, by the default adjoint."""
    import diffrax

    return _oscillator_fit(512 * scale, diffrax.RecursiveCheckpointAdjoint())


def diffrax_backsolve(scale: int) -> Program:
    """The same gradient, by solving the adjoint equation backwards."""
    import diffrax

    return _oscillator_fit(512 * scale, diffrax.BacksolveAdjoint())


def diffrax_sde(scale: int) -> Program:
    """Langevin dynamics in a tilted double well: 100 Heun steps on a virtual Brownian tree."""
    import diffrax

    rng = np.random.default_rng(15)
    batch = 256 * scale

    def drift(t: Any, y: Any, temperature: Any) -> Array:
        x, v = y
        return jnp.stack([v, x - x**3 + 0.1 - 0.5 * v])

    def diffusion(t: Any, y: Any, temperature: Any) -> Array:
        return jnp.array([0.0, 1.0]) * jnp.sqrt(temperature)

    def solve(key: Array, temperature: Array) -> Array:
        noise = diffrax.VirtualBrownianTree(0.0, 5.0, tol=0.01, shape=(), key=key)
        return diffrax.diffeqsolve(
            diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(diffusion, noise)),
            diffrax.Heun(),
            0.0,
            5.0,
            0.05,
            jnp.array([-1.0, 0.0]),
            args=temperature,
            saveat=diffrax.SaveAt(ts=jnp.linspace(1, 5, 5)),
        ).ys

    return jax.vmap(solve), (keys(15, batch), *arrays(rng.uniform(0.1, 0.5, batch)))
