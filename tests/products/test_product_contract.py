"""The primitive behind our products, beyond its row in the contract's table."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxkernels
from jaxkernels._src.core import matrices
from jaxkernels._src.primitives.product import flags_of, product
from support import assert_trees_close, normal, seeded
from support.contract import COLLECTIVES, gradient, mesh_of, reference, shard

pytestmark = pytest.mark.usefixtures("always_ours")


def stock_product(a, b, *, transpose_a, conjugate_a, transpose_b, conjugate_b):
    return matrices.apply_op(a, transpose_a, conjugate_a) @ matrices.apply_op(
        b, transpose_b, conjugate_b
    )


@pytest.mark.parametrize("batches", [((2,), (2,)), ((3, 1), (1, 2))])
def test_gradients_with_every_flag(batches):
    a, b = (normal(seeded(batch), (*batch, 3, 3), "complex128") for batch in batches)

    def gradients(fn):
        flags = itertools.starmap(flags_of, itertools.product([False, True], repeat=4))
        calls = [jax.tree_util.Partial(fn, **f) for f in flags]
        return lambda a, b: [jax.vjp(call, a, b)[1](a @ b) for call in calls]

    assert_trees_close(
        jax.jit(gradients(product))(a, b), reference(gradients(stock_product), a, b), 1e-13
    )


@pytest.mark.unfused
def test_a_shared_gradient_forms_no_matrix_for_each_member():
    a, b = (jax.ShapeDtypeStruct(shape, "float32") for shape in [(40, 50), (999, 50, 1)])
    assert "999x40x50" not in jax.jit(gradient(product, 2)).lower(a, b).as_text()


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_shared_operand_needs_only_the_sum_in_its_gradient(axis_type):
    a, b = normal(seeded(), (3, 5), "float64"), normal(seeded(), (8, 5, 2), "float64")
    expected = reference(gradient(jnp.matmul, 2), a, b)
    mesh = mesh_of(axis_type)
    with jax.set_mesh(mesh):
        placed = shard(mesh, a), shard(mesh, b, "batch")
        compiled = jax.jit(gradient(product, 2)).lower(*placed).compile()
        assert set(COLLECTIVES.findall(compiled.as_text())) == {"all-reduce"}
        assert_trees_close(compiled(*placed), expected, 1e-13)


def test_our_derivative_rules_use_it():
    a = jax.ShapeDtypeStruct((64, 6, 6), "float32")
    calls = jaxkernels.explain(gradient(jaxkernels.linalg.inv, 1), a)
    assert "jaxkernels_matmul" in [call.kernel for call in calls]


def test_mismatched_operands_are_refused_while_tracing():
    a = np.ones((3, 4), "float32")
    with pytest.raises(ValueError, match=r"as many columns.*got \(3, 4\) and \(3, 4\)"):
        product(a, a)
    with pytest.raises(TypeError, match="b must be float32, got float64"):
        product(a, a.T.astype("float64"))


@pytest.mark.parametrize(
    ("b", "x", "message"),
    [((5, 2), (3, 2), "as many columns"), ((4, 2), (3, 3), "x must have the rows")],
)
def test_the_handler_checks_a_hand_made_call(b, x, message):
    call = jax.ffi.ffi_call("jaxkernels_matmul", jax.ShapeDtypeStruct(x, "float64"))
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(call(np.ones((3, 4)), np.ones(b), **flags_of()))
