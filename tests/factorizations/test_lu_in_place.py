"""Under `enable()`, the Host LU overwrites a temporary matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxkernels
from support import assert_trees_close, normal, seeded
from support.contract import mesh_of, run_without_collectives, shard


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def is_in_place(fn, a):
    return "output_operand_alias<" in jax.jit(fn).lower(a).as_text()


def test_all_pairs_take_no_more_memory_than_in_stock():
    def pair(a, b):
        return jnp.linalg.slogdet(a @ b + jnp.eye(3, dtype=a.dtype))

    def temporary_bytes():
        a = jax.ShapeDtypeStruct((300, 3, 3), "float32")
        lowered = jax.jit(jax.vmap(jax.vmap(pair, (None, 0)), (0, None))).lower(a, a)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    stock = temporary_bytes()
    with jaxkernels.enabled():
        assert temporary_bytes() <= stock


@pytest.mark.unfused
def test_only_a_spare_matrix_is_overwritten():
    a, lu = np.ones((5, 3, 3)), jax.jit(jax.lax.linalg.lu)
    with jaxkernels.enabled():
        assert is_in_place(lambda a: lu(-a), a)
        assert not is_in_place(lu, a)
        assert not is_in_place(lambda a: (lu(-a), lu(a)), a)
        assert not is_in_place(lambda a: (lu(b := -a), b), a)
        exported = jaxkernels.export.export(jax.jit(lambda a: lu(-a)), platforms=["cpu"])(a)
    assert "output_operand_alias<" not in exported.mlir_module()


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(4099, 3, 3), (37, 11, 5), (37, 20, 20), (3, 200, 170)])
def test_the_factors_are_the_same(shape, dtype):
    a = normal(seeded(shape), shape, dtype)
    a[1, :, 0], a[2, 1, 1] = a[1, :, 1], np.nan  # These take paths that read the matrix again.
    with jaxkernels.enabled():
        in_place = jax.jit(lambda a: jax.lax.linalg.lu(-a))(a)
        for x, y in zip(in_place, jax.jit(jax.lax.linalg.lu)(-a), strict=True):
            np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_stays_sharded(axis_type):
    a, mesh = normal(seeded(), (8, 3, 3), "float64"), mesh_of(axis_type)

    def factor(a):
        return jax.lax.linalg.lu(-a)[0]

    expected = factor(a)
    with jaxkernels.enabled(), jax.set_mesh(mesh):
        assert is_in_place(factor, shard(mesh, a, "batch"))
        assert_trees_close(
            run_without_collectives(factor, shard(mesh, a, "batch")), expected, 1e-13
        )
