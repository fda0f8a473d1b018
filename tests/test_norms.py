"""The Euclidean norm has three methods on a CPU, chosen by shape."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

from jaxkernels import linalg
from support import assert_trees_close, normal, seeded, wide
from support.contract import (
    assert_members_independent,
    gradient,
    mesh_of,
    reference,
    run_without_collectives,
    shard,
)

each_method = pytest.mark.parametrize("shape", [(12, 3), (12, 40), (12, 700)])


def rows(x):
    return linalg.norm(x, axis=-1)


@each_method
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_any_scale_beside_any_other(shape, dtype):
    limits = np.finfo(dtype)
    exponents = np.linspace(limits.minexp + 24, limits.maxexp - 8, shape[0]).round()
    unit = normal(seeded(shape), shape, dtype)
    x = (unit * 2 ** exponents[:, None]).astype(dtype)
    expected = np.linalg.norm(wide(unit), axis=-1) * 2**exponents
    np.testing.assert_allclose(rows(x), expected, rtol=4 * limits.eps)
    x[:4, 0], x[0] = [0, np.inf, np.nan, -limits.max], 0
    x[3, 1:] = 0
    np.testing.assert_array_equal(rows(x)[:4], [0, np.inf, np.nan, limits.max])
    assert_members_independent(rows, unit)
    unit[5] = 0
    np.testing.assert_allclose(rows(unit), np.linalg.norm(wide(unit), axis=-1), 4 * limits.eps)


@each_method
def test_gradient_at_any_scale(shape):
    unit = normal(seeded(shape), shape, "float32")
    x = unit * np.float32(2) ** np.arange(-100, 140, 20, "float32")[:, None]
    expected = unit / np.linalg.norm(unit, axis=-1, keepdims=True)
    assert_trees_close(jax.jit(jax.grad(lambda x: rows(x).sum()))(x), expected, 1e-6)


def test_gradient_where_the_reciprocal_of_the_norm_underflows():
    assert_trees_close(
        jax.grad(linalg.norm)(np.float32([1.5e38, 2e38])), np.float32([0.6, 0.8]), 1e-6
    )


def test_any_axes_under_vmap_to_second_order():
    x = normal(seeded(), (2, 3, 4, 2), "complex128")

    def program(module):
        def norms(x):
            return [
                jax.vmap(lambda x: module.norm(x, axis=(2, 0), keepdims=True), 1)(x),
                jax.vmap(lambda x: module.vector_norm(x, axis=-3), 3)(x),
                jax.vmap(module.norm)(x),
            ]

        return lambda x: (norms(x), jax.jvp(gradient(norms, 1), (x,), (x * x,)))

    assert_trees_close(jax.jit(program(linalg))(x), reference(program(jnp.linalg), x), 1e-13)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_sharded_along_either_axis(axis_type):
    x, mesh = normal(seeded(), (8, 1024), "float64"), mesh_of(axis_type)
    expected = np.linalg.norm(x, axis=-1)
    with jax.set_mesh(mesh):
        assert_trees_close(run_without_collectives(rows, shard(mesh, x, "batch")), expected, 1e-14)
        assert_trees_close(jax.jit(rows)(shard(mesh, x, None, "batch")), expected, 1e-14)


@pytest.mark.unfused  # Its bound is the error of stock JAX.
@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums(axis):
    x = seeded().choice(np.float32([-0.3, 0.3]), (2, 2**20))
    x = x if axis else x.T.copy()
    for order in 1, 2, 3:
        expected = float(np.float32(0.3)) * 2 ** (20 / order)
        stock_error = np.abs(wide(jnp.linalg.norm(x, order, axis)) / expected - 1).max()
        np.testing.assert_allclose(linalg.norm(x, order, axis), expected, max(1e-6, stock_error))


@pytest.mark.parametrize(
    ("x", "order", "expected"),
    [
        ([3e38, 1e38], 100, 3e38),
        ([1e-30] * 10**4, 0.1, 1e10),
        ([1e30, 1e-10], 0.05, 1e30 * 1.01**20),
        ([3e38, 3e38], -1, 1.5e38),
    ],
)
def test_other_orders_at_the_ends_of_the_range(x, order, expected):
    # The last power multiplies errors by 1 / order.
    np.testing.assert_allclose(linalg.norm(np.float32(x), order), expected, rtol=2e-5)


def test_norms_of_integers():
    x = np.int32([2**24 + 1, -2])
    assert linalg.vector_norm(x, ord=1) == 2**24 + 3
    assert linalg.vector_norm(x, ord=np.inf) == 2**24 + 1
    np.testing.assert_allclose(linalg.vector_norm(np.int8([30, 40])), 50)
    np.testing.assert_allclose(linalg.vector_norm(np.int8([3, 4, 5]), ord=3), 6)


@pytest.mark.parametrize("p", [None, -2, 1, "fro"])
def test_cond_of_entries_near_the_largest_float(p):
    a = np.array([[3.0, 3.0], [-3.0, 2.0]])
    huge = (1e38 * a).astype("float32")
    np.testing.assert_allclose(linalg.cond(huge, p), np.linalg.cond(a, p), rtol=1e-5)
