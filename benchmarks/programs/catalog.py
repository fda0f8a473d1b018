"""Every program by name, and how closely two correct implementations of it agree."""

from benchmarks import machine
from benchmarks.programs import (
    differential_equations,
    inference,
    plain,
    robotics,
    simulation,
    solvers,
)
from benchmarks.programs.data import Maker, Program


def _by_name(*makers: Maker) -> dict[str, Maker]:
    return {make.__name__: make for make in makers}


PLAIN = _by_name(
    plain.kalman_grad,
    plain.point_normals,
    plain.vecchia_gp,
    plain.stability_map,
    plain.shampoo_roots,
    plain.flow_logdet,
    plain.ekf_sequential,
    simulation.monte_carlo_paths,
    simulation.rnn_grad,
)

# Built on a library, or an application of the kind that one would hold.
LIBRARY = _by_name(
    differential_equations.diffrax_stiff,
    differential_equations.diffrax_grad,
    differential_equations.diffrax_ensemble,
    differential_equations.diffrax_checkpointed,
    differential_equations.diffrax_backsolve,
    differential_equations.diffrax_sde,
    solvers.lineax_calibration,
    solvers.optimistix_lm,
    solvers.optimistix_fits,
    solvers.optimistix_roots,
    solvers.optimistix_bfgs,
    inference.numpyro_panel,
    inference.numpyro_chains,
    inference.blackjax_nuts,
    inference.dynamax_smoother,
    inference.dynamax_hmm,
    inference.tinygp_light_curves,
    inference.tinygp_dense,
    robotics.jaxlie_poses,
    robotics.ilqr,
    robotics.mjx_steps,
    simulation.particle_filter,
    simulation.mpm_step,
)

# A GPU gets batches this many times larger: 1,024 to 4,096 members that each run a long loop, or
# else as many as stock JAX takes some milliseconds over.
GPU_SCALES = {
    "kalman_grad": 16,
    "point_normals": 32,  # cuSOLVER refuses twice as many.
    "vecchia_gp": 16,
    "stability_map": 1,  # Stock JAX takes each matrix to the CPU.
    "shampoo_roots": 16,
    "flow_logdet": 256,
    "ekf_sequential": 1,
    "monte_carlo_paths": 1,
    "rnn_grad": 4,
    "diffrax_stiff": 16,
    "diffrax_grad": 4,
    "diffrax_ensemble": 4,
    "diffrax_checkpointed": 8,
    "diffrax_backsolve": 8,
    "diffrax_sde": 16,
    "lineax_calibration": 32,
    "optimistix_lm": 16,
    "optimistix_fits": 32,
    "optimistix_roots": 32,
    "optimistix_bfgs": 32,
    "numpyro_panel": 16,
    "numpyro_chains": 4,
    "blackjax_nuts": 8,
    "dynamax_smoother": 16,
    "dynamax_hmm": 8,
    "tinygp_light_curves": 8,
    "tinygp_dense": 16,
    "jaxlie_poses": 16,
    "ilqr": 16,
    "mjx_steps": 16,
    "particle_filter": 8,
    "mpm_step": 16,
}


def make(name: str, scale: int = 1) -> Program:
    """With the batch for JAX's default device, times `scale`."""
    return (PLAIN | LIBRARY)[name](scale * (GPU_SCALES[name] if machine.is_gpu() else 1))


TOLERANCES = {"float32": 1e-3, "float64": 1e-9}

_LOOSER = {
    # Rounding can flip one of an adaptive solver's decisions, so only its own tolerance holds.
    "diffrax_stiff": {"float64": 1e-3},
    "diffrax_grad": {"float64": 1e-3},
    "diffrax_ensemble": {"float32": 1e-2, "float64": 1e-5},
    "diffrax_checkpointed": {"float64": 1e-5},
    "diffrax_backsolve": {"float64": 1e-5},
    "optimistix_lm": {"float64": 1e-3},
    "optimistix_fits": {"float64": 1e-3},
    "optimistix_bfgs": {"float32": 1e-2, "float64": 1e-5},
    # Near a minimum, rounding decides the line search, and that moves the result by sqrt(epsilon).
    "ilqr": {"float32": 1e-2, "float64": 1e-6},
    "mjx_steps": {"float32": 1e-2, "float64": 1e-6},
    # In float32 some runs draw another parent or end a trajectory elsewhere, and then go their own
    # way. The results are averages, which that moves by no more than their Monte Carlo error.
    "particle_filter": {"float32": 3e-2},
    "blackjax_nuts": {"float32": 3e-2},
    "numpyro_chains": {"float32": 3e-2},
}


def tolerance(name: str, dtype: str) -> float:
    """The difference allowed in each of a program's results, as a share of its largest entry."""
    return _LOOSER.get(name, {}).get(dtype, TOLERANCES[dtype])
