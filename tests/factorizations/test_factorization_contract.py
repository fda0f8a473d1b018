import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxkernels
from jaxkernels import linalg
from jaxkernels._src.factory import custom_call
from support import assert_trees_close, normal, seeded, well_conditioned
from support.contract import (
    COLLECTIVES,
    gradient,
    mesh_of,
    reference,
    run_without_collectives,
    shard,
)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("batch", [4, 24])
def test_shared_matrix_with_sharded_right_hand_sides(axis_type, batch):
    rng, mesh = seeded("shared"), mesh_of(axis_type)
    a, b = well_conditioned(rng, (5, 5), "float64"), normal(rng, (batch, 5), "float64")
    solve_all = jax.vmap(linalg.solve, (None, 0))
    with jax.set_mesh(mesh):
        placed = shard(mesh, a), shard(mesh, b, "batch")
        x = run_without_collectives(solve_all, *placed)
        compiled = jax.jit(gradient(solve_all, 2)).lower(*placed).compile()
        gradients = compiled(*placed)
    assert_trees_close(x, np.linalg.solve(a, b.T).T, 1e-12)
    assert set(COLLECTIVES.findall(compiled.as_text())) == {"all-reduce"}
    expected = reference(gradient(jax.vmap(jnp.linalg.solve, (None, 0)), 2), a, b)
    assert_trees_close(gradients, expected, 1e-12)


@pytest.mark.parametrize("solve", [linalg.solve, jax.vmap(linalg.solve, (None, 0))])
def test_shared_matrix_is_factored_once(solve):
    calls = jaxkernels.explain(solve, np.eye(4), np.ones((100, 4, 2)))
    assert [(call.kernel, call.shapes[0]) for call in calls] == [
        ("jaxkernels_getrf", (1, 4, 4)),
        ("jaxkernels_getrs", (1, 4, 4)),
    ]


def test_linear_transpose_of_solve():
    rng = seeded("transpose")
    a, b = well_conditioned(rng, (4, 4), "complex128"), normal(rng, (4,), "complex128")
    (x,) = jax.linear_transpose(lambda b: linalg.solve(a, b), b)(b)
    assert_trees_close(x, np.linalg.solve(a.T, b), 1e-12)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradient_of_det_is_the_cofactors_at_any_rank(n, dtype):
    rng = seeded("cofactors", n)
    members = [
        np.eye(n, k=1),
        np.eye(n, k=-1),
        np.zeros((n, n)),
        np.ones((n, n)),
        np.diag(np.arange(n)),
    ]
    # Small whole numbers make many exactly singular matrices, with zero pivots anywhere.
    members += list(rng.integers(-1, 2, (60, n, n)) * (rng.random((60, n, n)) < 0.5))
    a = np.stack(members) * normal(rng, (len(members), 1, n), dtype)
    cofactors = np.empty_like(a)
    for i, j in np.ndindex(n, n):
        cofactors[:, i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 1), j, 2))
    actual = jax.jit(jax.vmap(jax.grad(linalg.det, holomorphic=dtype == "complex128")))(a)
    assert_trees_close(actual, cofactors, 1e-12)


def test_gradient_of_det_where_det_underflows():
    actual = jax.grad(linalg.det)(np.diag(np.float32([1e-30, 1e-10, 1, 1])))
    np.testing.assert_allclose(np.diag(actual)[:2], [1e-10, 1e-30], rtol=1e-5)


def test_hessian_of_det_at_a_singular_matrix_is_right_or_not_finite():
    assert jax.hessian(linalg.det)(np.diag([0.0, 2, 3]))[0, 0, 1, 1] == 3
    entry = jax.hessian(linalg.det)(np.diag([0.0, 2, 3, 4]))[0, 0, 1, 1]
    assert entry == 12 or not np.isfinite(entry)


def test_workspace_leaves_a_sharded_batch_sharded(monkeypatch):
    """Only CUDA asks for workspace, but Host accepts it, and here has several devices."""
    emit = custom_call.emit
    monkeypatch.setattr(custom_call, "emit", lambda *args: emit(*args[:-1], 1000))
    a, mesh = well_conditioned(seeded("workspace"), (8, 9, 9), "float64"), mesh_of(AxisType.Auto)
    placed = shard(mesh, a, "batch")
    assert "u8[1,1000]" in linalg.inv.lower(placed).compile().as_text()
    assert_trees_close(run_without_collectives(linalg.inv, placed), np.linalg.inv(a), 1e-12)


def test_module_exported_for_one_device_is_right_on_several():
    rng, mesh = seeded("one device"), mesh_of(AxisType.Auto)
    a, b = well_conditioned(rng, (5, 5), "float64"), normal(rng, (8, 5, 1), "float64")
    exported = jaxkernels.export.export(linalg.solve, platforms=["cpu"])(a, b)
    x = jax.jit(exported.call)(shard(mesh, a), shard(mesh, b, "batch"))
    assert_trees_close(x, np.linalg.solve(a, b), 1e-12)
