"""Where a double pendulum under a follower force is stable, over a plane of load and damping.

This is Ziegler's column: two rods, with a spring and a damper at each joint, and a load that stays
in line with the upper rod. It is stable if every eigenvalue of its linearisation has a negative
real part. The map shows his paradox: a little damping makes it flutter at a lower load than none.
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

import jaxkernels

INVERSE_MASS = np.linalg.inv([[3.0, 1.0], [1.0, 1.0]])
JOINTS = np.array([[2.0, -1.0], [-1.0, 1.0]])
FOLLOWER = np.array([[-1.0, 1.0], [0.0, 0.0]])
UNDAMPED_LIMIT = 3.5 - 2**0.5


def growth_rate(load: Array, damping: Array) -> Array:
    """The largest real part of an eigenvalue, for the state (angles, angular velocities)."""
    stiffness = INVERSE_MASS @ JOINTS + load * (INVERSE_MASS @ FOLLOWER)
    friction = damping * (INVERSE_MASS @ JOINTS)
    system = jnp.block([[jnp.zeros((2, 2)), jnp.eye(2)], [-stiffness, -friction]])
    return jaxkernels.linalg.eigvals(system).real.max()


def critical_load(damping: np.ndarray) -> np.ndarray:
    """By the Routh-Hurwitz criterion."""
    return 41 / 28 + damping**2 / 2


def plot(loads: np.ndarray, dampings: np.ndarray, rates: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    colours = axes.pcolormesh(loads, dampings, rates, cmap="RdBu_r", norm=TwoSlopeNorm(0))
    figure.colorbar(colours, label="growth rate (negative is stable)").ax.set_yscale("linear")
    axes.plot(critical_load(dampings), dampings, "k", label="Routh-Hurwitz boundary")
    axes.axvline(UNDAMPED_LIMIT, color="k", linestyle=":", label="limit with no damping")
    axes.set(xlabel="load", ylabel="damping", title="Stability of Ziegler's column")
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=500, help="along each side of the map")
    parser.add_argument("--output", type=Path, default=Path("stability_map.png"))
    options = parser.parse_args()
    if options.points < 2:
        parser.error("--points must be at least 2")
    if not options.output.parent.is_dir():
        parser.error(f"--output: there is no folder {options.output.parent}")
    loads, dampings = np.linspace(0, 3.5, options.points), np.linspace(0.01, 1.5, options.points)

    over_plane = jax.jit(jax.vmap(jax.vmap(growth_rate, (0, None)), (None, 0)))
    compiled = over_plane.lower(loads, dampings).compile()
    start = time.perf_counter()
    rates = np.asarray(compiled(loads, dampings))
    milliseconds = 1e3 * (time.perf_counter() - start)
    print(
        f"{rates.size:,} eigenproblems in {milliseconds:.1f} ms on {jax.devices()[0].device_kind}"
    )

    plot(loads, dampings, rates, options.output)
    print(f"wrote {options.output}")
    excess = loads - critical_load(dampings)[:, None]
    if not (np.sign(rates) == np.sign(excess))[np.abs(excess) > 1e-3].all():
        raise SystemExit("the map is wrong")
    print("the map agrees with the Routh-Hurwitz criterion")


if __name__ == "__main__":
    main()
