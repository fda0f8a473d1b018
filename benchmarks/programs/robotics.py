"""Pose estimation with jaxlie, trajectory optimisation, and rigid bodies in MuJoCo MJX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.programs.data import Program, arrays

_HOPPING_LEG = """
<mujoco>
  <option timestep="0.004" iterations="4" ls_iterations="6"/>
  <default>
    <joint axis="0 1 0" damping="0.2" armature="0.01"/>
    <geom contype="0" conaffinity="0"/>
    <motor gear="8" ctrlrange="-1 1"/>
  </default>
  <worldbody>
    <geom type="plane" size="5 5 0.1" conaffinity="1"/>
    <body pos="0 0 0.56">
      <freejoint/>
      <geom type="sphere" size="0.08" contype="1"/>
      <body pos="0 0 -0.05">
        <joint name="roll" axis="1 0 0" range="-30 30"/>
        <joint name="hip" range="-70 70"/>
        <geom type="capsule" fromto="0 0 0 0.08 0 -0.24" size="0.025"/>
        <body pos="0.08 0 -0.24">
          <joint name="knee" range="-20 100"/>
          <geom type="capsule" fromto="0 0 0 -0.08 0 -0.24" size="0.02" contype="1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="roll"/>
    <motor joint="hip"/>
    <motor joint="knee"/>
  </actuator>
</mujoco>
"""


def jaxlie_poses(scale: int) -> Program:
    """Camera poses from 12 projected landmarks each, by 5 Gauss-Newton steps on SE(3)."""
    from jaxlie import SE3  # jaxlie 1.5.0 imports a private name that JAX 0.12.2 does not have.

    rng = np.random.default_rng(24)
    batch, count = 256 * scale, 12
    in_camera = rng.uniform([-2, -2, 3], [2, 2, 7], size=(batch, count, 3))
    pixels = in_camera[..., :2] / in_camera[..., 2:] + 0.002 * rng.normal(size=(batch, count, 2))
    landmarks = in_camera + rng.uniform(-0.5, 0.5, size=(batch, 1, 3))

    def locate(guess: Array, landmarks: Array, pixels: Array) -> Array:
        def residuals(twist: Array, pose: Any) -> Array:
            points = jax.vmap((SE3.exp(twist) @ pose).apply)(landmarks)
            return (points[:, :2] / points[:, 2:] - pixels).ravel()

        def improve(_: Any, pose: Any) -> Any:
            zero = jnp.zeros(6)
            r, jacobian = residuals(zero, pose), jax.jacfwd(residuals)(zero, pose)
            return SE3.exp(-jnp.linalg.solve(jacobian.T @ jacobian, jacobian.T @ r)) @ pose

        return jax.lax.fori_loop(0, 5, improve, SE3.exp(guess)).as_matrix()

    return jax.vmap(locate), arrays(0.1 * rng.normal(size=(batch, 6)), landmarks, pixels)


def ilqr(scale: int) -> Program:
    """Lane changes of a car (4 states, 2 controls, 40 steps): 5 iLQR passes with backtracking."""
    rng = np.random.default_rng(25)
    horizon, dt, n, m = 40, 0.1, 4, 2

    def dynamics(x: Array, u: Array) -> Array:
        heading, speed = x[2:]
        turning = speed * jnp.tan(0.6 * jnp.tanh(u[1])) / 2.5
        return x + dt * jnp.stack(
            [speed * jnp.cos(heading), speed * jnp.sin(heading), turning, u[0]]
        )

    def state_cost(x: Array) -> Array:
        return jnp.sqrt(1 + x[1] ** 2) + x[2] ** 2 + 0.2 * (x[3] - 5) ** 2

    def stage_cost(x: Array, u: Array) -> Array:
        return state_cost(x) + 0.5 * u @ u

    def roll_out(start: Array, xs: Array, us: Array, gains: Array) -> Any:
        def step(x: Array, reference: Any) -> Any:
            x_ref, u_ref, gain = reference
            u = u_ref + gain @ (x - x_ref)
            return dynamics(x, u), (x, u)

        end, (xs, us) = jax.lax.scan(step, start, (xs, us, gains))
        return xs, us, end, jax.vmap(stage_cost)(xs, us).sum() + 10 * state_cost(end)

    def backward(value: Any, point: Any) -> Any:
        vx, vxx = value
        a, b = jax.jacfwd(dynamics, (0, 1))(*point)
        lx, lu = jax.grad(stage_cost, (0, 1))(*point)
        (lxx, _), (lux, luu) = jax.hessian(stage_cost, (0, 1))(*point)
        qx, qu = lx + a.T @ vx, lu + b.T @ vx
        qxx, qux, quu = lxx + a.T @ vxx @ a, lux + b.T @ vxx @ a, luu + b.T @ vxx @ b
        shift, gain = -jnp.linalg.solve(quu, qu), -jnp.linalg.solve(quu, qux)
        vxx = qxx + qux.T @ gain
        return (qx + qux.T @ shift, 0.5 * (vxx + vxx.T)), (shift, gain)

    def improve(_: Any, path: Any) -> Any:
        xs, us, end, cost = path
        terminal = 10 * jax.grad(state_cost)(end), 10 * jax.hessian(state_cost)(end)
        shifts, gains = jax.lax.scan(backward, terminal, (xs, us), reverse=True)[1]

        def rejected(search: Any) -> Array:
            length, trial = search
            return (trial[-1] >= cost) & (length > 0.01)

        def attempt(search: Any) -> Any:
            length = search[0]
            return length / 2, roll_out(xs[0], xs, us + length * shifts, gains)

        trial = jax.lax.while_loop(rejected, attempt, (1.0, path))[1]
        return jax.tree.map(lambda new, old: jnp.where(trial[-1] < cost, new, old), trial, path)

    def plan(start: Array) -> Any:
        idle = jnp.zeros((horizon, n)), jnp.zeros((horizon, m)), jnp.zeros((horizon, m, n))
        _, controls, _, cost = jax.lax.fori_loop(0, 5, improve, roll_out(start, *idle))
        return controls, cost

    starts = rng.uniform([0, -4, -0.5, 2], [1, 4, 0.5, 8], size=(256 * scale, n))
    return jax.vmap(plan), arrays(starts)


def mjx_steps(scale: int) -> Program:
    """A driven leg (9 degrees of freedom) lands on the floor: 20 MJX steps with contacts."""
    import mujoco
    from mujoco import mjx

    rng = np.random.default_rng(26)
    batch, steps = 64 * scale, 20
    model = mjx.put_model(mujoco.MjModel.from_xml_string(_HOPPING_LEG))
    at_rest = mjx.make_data(model)

    def simulate(velocity: Array, controls: Array) -> Any:
        def step(data: Any, control: Array) -> Any:
            return mjx.step(model, data.replace(ctrl=control)), None

        data = jax.lax.scan(step, at_rest.replace(qvel=velocity), controls)[0]
        return data.qpos, data.qvel

    return jax.vmap(simulate), arrays(
        0.3 * rng.normal(size=(batch, model.nv)), rng.uniform(-1, 1, size=(batch, steps, model.nu))
    )
