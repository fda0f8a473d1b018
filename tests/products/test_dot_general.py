"""`lax.dot_general` under `enable()`."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import compute_on
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import jaxkernels
from support import assert_trees_close, normal, seeded, to_numpy
from support.contract import COLLECTIVES, shard

TARGET = "@jaxkernels_matmul"

pytestmark = pytest.mark.unfused


def with_and_without(fn, *operands):
    """Checks the answers and the collectives against stock's. Returns how many calls are ours."""
    stock = jax.jit(fn).lower(*operands).compile()
    with jaxkernels.enabled():
        lowered = jax.jit(fn).lower(*operands)
    ours = lowered.compile()
    actual, expected = ours(*operands), stock(*operands)
    assert_trees_close(actual, expected, 1e-12)
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert x.sharding.is_equivalent_to(y.sharding, x.ndim)
    counts = [collections.Counter(COLLECTIVES.findall(c.as_text())) for c in (ours, stock)]
    assert counts[0] == counts[1]
    return lowered.as_text().count(TARGET)


def random_call(rng, dtype):
    """Up to two axes of each kind, in any order. Either operand may come from a transposition."""
    batch, inner, rows, columns = (
        [(kind, i, int(rng.integers(1, 4))) for i in range(rng.integers(3))] for kind in "bkmn"
    )
    sides = [
        [side[i] for i in rng.permutation(len(side))]
        for side in (batch + inner + rows, batch + inner + columns)
    ]
    numbers = tuple(
        tuple(tuple(map(side.index, axes)) for side in sides) for axes in (inner, batch)
    )
    turned = [len(side) > 1 and rng.random() < 0.5 for side in sides]
    operands = [normal(rng, [size for *_, size in side], dtype) for side in sides]

    def turn(xs):
        return [x.swapaxes(-1, -2) if flag else x for x, flag in zip(xs, turned, strict=True)]

    return lambda xs: lax.dot_general(*turn(xs), numbers), turn(operands)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_any_dimension_numbers(always_ours, dtype):
    rng = seeded(dtype)
    calls, operands = zip(*(random_call(rng, dtype) for _ in range(60)), strict=True)

    def program(operands):
        return [call(xs) for call, xs in zip(calls, operands, strict=True)]

    assert with_and_without(program, operands) == 60


def test_transposed_operands_are_not_copied(always_ours):
    a = normal(seeded(), (9, 5, 7), "float64")

    def program(a):
        return a.mT @ a, a @ a.mT, jnp.einsum("bij,bj->bi", a.mT, a[..., 0])

    assert with_and_without(program, a) == 3
    with jaxkernels.enabled():
        assert "transpose(" not in jax.jit(program).lower(a).compile().as_text()


def test_gradient_of_a_mapped_loop(always_ours):
    def loss(f, p):
        return lax.scan(lambda p, _: (jnp.tanh(f @ p @ f.T), None), p, length=3)[0].sum()

    f, p = normal(seeded(), (2, 5, 4, 4), "float64")
    assert with_and_without(jax.vmap(jax.grad(loss), (0, -1)), f, np.moveaxis(p, 0, -1)) >= 6


@pytest.mark.parametrize(
    ("dtypes", "options", "reason"),
    [
        (["int32"] * 2, {}, "no kernel for int32"),
        (["bfloat16"] * 2, {}, "no kernel for bfloat16"),
        (["bool"] * 2, {}, "no kernel for bool"),
        (["float32", "float64"], {}, "mixed dtypes"),
        (["float32"] * 2, {"preferred_element_type": "float64"}, "mixed dtypes"),
        (["float32"] * 2, {"precision": "BF16_BF16_F32"}, "names an algorithm"),
    ],
)
def test_other_types_and_algorithms_are_left_alone(always_ours, dtypes, options, reason):
    def program(a, b):
        return lax.dot_general(a, b, ((2, 1), (0, 0)), **options)

    types = [jax.ShapeDtypeStruct((64, 6, 6), dtype) for dtype in dtypes]
    stock = jax.jit(program).lower(*types).as_text()
    jaxkernels.enable()
    assert jax.jit(program).lower(*types).as_text() == stock
    assert reason in str(jaxkernels.explain(program, *types))


@pytest.mark.parametrize(
    ("a", "b", "served"),
    [
        ((2**18, 6, 6), (2**18, 6, 6), True),
        ((2**18, 6, 1), (2**18, 1, 6), False),
        ((2**18, 1, 6), (2**18, 6, 1), False),
        ((2**18, 6, 0), (2**18, 0, 6), False),
        ((3, 3), (3, 3), False),
        ((4, 4), (4, 4), False),
        ((512, 512), (512, 512), False),
    ],
)
def test_only_products_that_win_are_taken(a, b, served):
    types = [jax.ShapeDtypeStruct(shape, "float64") for shape in (a, b)]
    with jaxkernels.enabled():
        assert (TARGET in jax.jit(jnp.matmul).lower(*types).as_text()) == served
    with jaxkernels.enabled(exclude="dot_general"):
        assert TARGET not in jax.jit(jnp.matmul).lower(*types).as_text()


@pytest.mark.parametrize(
    ("m", "k", "n", "served"),
    [
        *((m, 3, 3, jax.__version_info__ < (0, 12)) for m in (16, 17, 513, 4096)),
        *((3, k, 3, True) for k in (33, 513)),
        *((*sides, True) for side in (512, 513) for sides in ((side, 4, 4), (8, side, 8))),
        (4, 4, 200, False),
        (8, 8, 1, False),
    ],
)
def test_the_cpu_route_has_no_cliff_along_a_side(m, k, n, served):
    types = [jax.ShapeDtypeStruct((8192, *shape), "float32") for shape in ((m, k), (k, n))]
    with jaxkernels.enabled():
        lowered = jax.jit(jnp.matmul).trace(*types).lower(lowering_platforms=("cpu",))
    assert (TARGET in lowered.as_text()) == served


def test_products_offloaded_from_an_accelerator_are_left_alone():
    offload = getattr(compute_on, "compute_on2", compute_on.compute_on)
    square = offload(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)(
        lambda a: a @ a
    )
    jaxkernels.enable()
    traced = jax.jit(square).trace(jax.ShapeDtypeStruct((64, 6, 6), "float64"))
    assert TARGET in traced.lower(lowering_platforms=("cpu",)).as_text()
    assert TARGET not in traced.lower(lowering_platforms=("tpu",)).as_text()


def mesh_of(*axis_types):
    return jax.make_mesh((2, 2), ("x", "y"), axis_types, devices=jax.devices("cpu"))


def contract(a, b, **options):
    """The batch axis is in the middle of `a`, which has two free axes."""
    return lax.dot_general(a, b, ((3, 1), (1, 0)), **options)


def operands_on(mesh, spec_a, spec_b):
    a, b = normal(seeded(), (2, 8, 2, 4), "float64"), normal(seeded(), (8, 4, 6), "float64")
    return shard(mesh, a, *spec_a), shard(mesh, b, *spec_b)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize(
    ("spec_a", "spec_b", "only_batch"),
    [
        ((None, ("x", "y")), (("x", "y"),), True),
        (("y", "x"), ("x",), False),
        ((None, "x"), ("x", None, "y"), False),
        ((None, None, None, "x"), (), False),
    ],
)
def test_sharding_adds_no_collective(always_ours, axis_type, spec_a, spec_b, only_batch):
    mesh = mesh_of(axis_type, axis_type)
    served = only_batch and axis_type == AxisType.Explicit
    operands = operands_on(mesh, spec_a, spec_b)
    assert with_and_without(contract, *operands) == served
    with jaxkernels.enabled():
        assert len(jaxkernels.explain(contract, *operands)) == served


def test_out_sharding_and_gradients_on_an_explicit_mesh(always_ours):
    mesh = mesh_of(AxisType.Explicit, AxisType.Explicit)
    with jax.set_mesh(mesh):
        operands = operands_on(mesh, (None, "x"), ("x",))
        for spec, served in (P("x"), 1), (P(), 0), (P("x", "y"), 0):
            program = jax.tree_util.Partial(contract, out_sharding=spec)
            assert with_and_without(lambda a, b, f=program: f(a, b), *operands) == served
        gradient = jax.grad(lambda a, b: jnp.sin(contract(a, b)).sum(), (0, 1))
        assert with_and_without(gradient, *operands) == 3

        def used_two_ways(a, b):
            x = contract(a, b)
            return jax.reshard(x, P("x")), jnp.sin(x)

        assert with_and_without(used_two_ways, *operands_on(mesh, (), ())) == 1


def test_shard_map_serves_each_piece_unless_an_auto_axis_remains(always_ours):
    mesh = mesh_of(AxisType.Auto, AxisType.Auto)
    specs = P(None, None, None, "x"), P(None, "x")
    for manual, served in ({"x", "y"}, 1), ({"x"}, 0):
        program = jax.shard_map(
            lambda a, b: lax.psum(contract(a, b), "x"),
            mesh=mesh,
            in_specs=specs,
            out_specs=P(),
            axis_names=manual,
        )
        assert with_and_without(program, *operands_on(mesh, *specs)) == served


@pytest.mark.parametrize(("shape", "served"), [("b, 6, 6", True), ("b, n, n", False)])
def test_export_with_symbolic_shapes(shape, served):
    a = normal(seeded(), (3, 6, 6), "float64")
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), a.dtype)
    program = jax.jit(lambda a: (a @ a.mT, jnp.einsum("bij,bj->bi", a, a[:, 0])))
    expected = to_numpy(program(a))
    jaxkernels.enable()
    assert TARGET not in jax.export.export(program)(spec).mlir_module()
    exported = jaxkernels.export.export(program)(spec)
    assert (TARGET in exported.mlir_module()) == served
    assert_trees_close(exported.call(a), expected, 1e-12)
