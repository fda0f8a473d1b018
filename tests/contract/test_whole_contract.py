"""The whole contract, for each Row of the table. A row's tests share their compiled programs."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify
from jax.sharding import AxisType, PartitionSpec

import jaxkernels
from contract.mixes import check_mixes_in_shard_map
from contract.table import WHOLE
from jaxkernels._src import routing
from support import EMULATING, assert_trees_close, normal, on_gpu, seeded, to_numpy
from support.contract import (
    STOCK,
    assert_members_independent,
    like_stock,
    mesh_of,
    reference,
    run_without_collectives,
    shard,
    with_gradients,
)

pytestmark = pytest.mark.usefixtures("unoptimized")

BATCH = (8,)

# Parametrising each test with its own list of rows would not keep a row's tests together.
only_if = pytest.mark.only_if.with_args


@pytest.fixture(scope="module", params=WHOLE, ids=lambda row: row.name)
def row(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param.stock_is_faster:
            patch.setattr(routing, "HOST_SLOWER", {})
            patch.setattr(routing, "CUDA_SLOWER", {})
            jax.clear_caches()
        yield request.param


@pytest.fixture(scope="module")
def plain(row):
    """The results and the gradients, on one device."""
    return jax.jit(extended(row, row.ours))


def extended(row, fn):
    return with_gradients(fn) if row.differentiable else lambda *xs: (fn(*xs), ())


def is_inexact(x):
    return jnp.issubdtype(x.dtype, jnp.inexact)


def is_served(row):
    return not (row.stock_serves_gpu and (on_gpu() or EMULATING))


@pytest.mark.quick
def test_eager_call_matches_the_reference(row):
    operands = row.make((2, 3), "complex64")
    assert_trees_close(row.ours(*operands), row.expected(*operands), 1e-4)
    calls = jaxkernels.explain(row.raw, *operands)
    assert calls and all(bool(call.kernel) == is_served(row) for call in calls), calls


@pytest.mark.kernel
def test_members_are_right_and_a_bad_one_is_nan_and_alone(row):
    first, *rest = row.make((21,), "float32", row.order + 4)
    fn = jax.jit(row.raw)
    assert_trees_close(jax.jit(row.comparable)(fn(first, *rest)), row.expected(first, *rest), 1e-4)
    if is_served(row):
        assert_members_independent(fn, first, *rest)
    first[5] = np.nan
    assert any(np.isnan(x[5]).any() for x in to_numpy(jax.tree.leaves(fn(first, *rest))))


def test_empty(row):
    def shapes(batch, n):
        results = jax.eval_shape(row.ours, *row.make(batch, n=n))
        return [np.array(x.shape) for x in jax.tree.leaves(results)]

    for batch, n in [((0, 2), row.order), ((2,), 0)][: 1 + row.takes_empty_matrices]:
        operands = row.make(batch, n=n)
        actual = jax.jit(row.ours)(*operands)
        if row.differentiable:
            _, gradients = jax.eval_shape(with_gradients(row.ours), *operands)
            assert [x.shape for x in gradients] == [x.shape for x in operands if is_inexact(x)]
        if row.reference is STOCK:
            with jax.default_device(jax.devices("cpu")[0]):
                assert_trees_close(actual, reference(row.stock, *operands), 0)
            continue
        # SciPy often refuses, but each extent follows from those at two other orders.
        pairs = zip(shapes((2,), row.order), shapes((2,), row.order + 1), strict=True)
        cores = (np.maximum(p + (q - p) * (n - row.order), 0)[1:] for p, q in pairs)
        assert [x.shape for x in actual] == [(*batch, *core) for core in cores]
        assert not any(np.any(x) for x in to_numpy(actual))


@only_if(lambda row: row.promotes)
@pytest.mark.any_jax
def test_half_precision(row):
    def cast(tree, source, target):
        return jax.tree.map(lambda x: x.astype(target) if x.dtype == source else x, tree)

    narrow = cast(row.make((3,), "float32"), np.float32, jnp.bfloat16)
    operands = cast(narrow, jnp.bfloat16, np.float32)
    results = to_numpy(jax.jit(row.raw)(*narrow))
    assert [x.dtype for x in jax.tree.leaves(results)] == [
        jnp.bfloat16 if x.dtype == "float32" else x.dtype
        for x in jax.tree.leaves(jax.eval_shape(row.raw, *operands))
    ]
    actual = jax.jit(row.comparable)(cast(results, jnp.bfloat16, np.float32))
    assert_trees_close(actual, row.expected(*operands), 2e-2)


def test_nested_and_partial_vmap_in_scan(row):
    """The first operand is shared along the outer map, and the rest along the inner one."""
    steps, outer, inner, batch = shape = 2, 3, 4, 2
    (first, *_), (_, *rest) = row.make((steps, inner, batch)), row.make((steps, outer, batch))
    mapped = jax.vmap(row.ours, (-1, *[None] * len(rest)))
    mapped = jax.vmap(mapped, (None, *[0] * len(rest)), axis_size=outer)
    if not rest:
        first, mapped = row.make(shape)[0], jax.vmap(jax.vmap(row.ours, -1))

    def program(first, *rest):
        moved = jnp.moveaxis(first, 1 if rest else 2, -1)
        return jax.lax.scan(lambda _, xs: (None, mapped(*xs)), None, (moved, *rest))[1]

    spread = [first[:, None], *(x[:, :, None] for x in rest)] if rest else [first]
    expected = row.expected(*(np.broadcast_to(x, shape + x.shape[4:]) for x in spread))
    with jax.enable_checks():
        assert_trees_close(jax.jit(program)(first, *rest), expected, 1e-11)


@only_if(lambda row: row.differentiable)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.any_jax
def test_derivatives_to_second_order(row, plain, dtype):
    operands, rng = row.make(BATCH, dtype), seeded(row.name)
    tangents = [normal(rng, x.shape, x.dtype) if is_inexact(x) else None for x in operands]

    def moved(step):
        return [x if t is None else x + step * t for x, t in zip(operands, tangents, strict=True)]

    def pushed(xs, ts):
        ts = [
            np.zeros(x.shape, jax.dtypes.float0) if t is None else t
            for x, t in zip(xs, ts, strict=True)
        ]
        return jax.jvp(lambda *xs: with_gradients(row.ours)(*xs)[1], xs, tuple(ts))

    def loss_and_gradients(step):
        results, gradients = to_numpy(plain(*moved(step)))
        leaves = filter(is_inexact, jax.tree.leaves(results))
        return sum(np.sin(x.real + 0.5 * x.imag).sum() for x in leaves), gradients

    with jax.enable_checks():
        first, second = to_numpy(jax.jit(pushed)(operands, tangents))
    h = 1e-6
    ahead, behind = loss_and_gradients(h), loss_and_gradients(-h)
    slope, curvature = jax.tree.map(lambda p, q: (p - q) / (2 * h), ahead, behind)
    along = sum((g * t).real.sum() for g, t in zip(first, jax.tree.leaves(tangents), strict=True))
    np.testing.assert_allclose(along, slope, rtol=1e-6, atol=1e-7)
    assert_trees_close(second, curvature, 1e-5)


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
def test_sharded_batch_stays_sharded(row, plain, mode):
    operands, spec = row.make(BATCH), PartitionSpec("batch")
    mesh = mesh_of(AxisType.Auto if mode == "auto" else AxisType.Explicit)
    fn = extended(row, row.ours)
    if mode == "shard_map":
        fn = jax.shard_map(fn, in_specs=spec, out_specs=spec)
    with jax.set_mesh(mesh):
        actual = run_without_collectives(fn, *(shard(mesh, x, "batch") for x in operands))
    assert all(x.sharding.shard_shape(x.shape)[0] == 2 for x in jax.tree.leaves(actual))
    assert_trees_close(actual, plain(*operands), 1e-11)


@only_if(lambda row: row.order != 3)
def test_every_mix_in_shard_map(row):
    """test_every_function.py has order 3, whose rules may differ."""
    check_mixes_in_shard_map(row, row.order)


def test_checkify_raises_no_false_alarm(row):
    operands = row.make(BATCH)
    error, results = jax.jit(checkify.checkify(row.ours, checkify.nan_checks))(*operands)
    assert error.get() is None
    assert_trees_close(results, row.expected(*operands), 1e-11)


@pytest.mark.parametrize("keeps_targets", [True, False])
def test_export_with_a_symbolic_batch(row, keeps_targets):
    """Plain export takes the stock route, so this also tests that."""
    if not keeps_targets and jax.default_backend() not in row.plain_export_on:
        pytest.skip("stock JAX cannot export this either")
    operands = row.make((5,), "complex128")
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in operands]
    export = jaxkernels.export.export if keeps_targets else jax.export.export
    with jax.numpy_rank_promotion("allow"):
        exported = export(jax.jit(row.ours))(*specs)
    assert ("@jaxkernels_" in exported.mlir_module()) == (keeps_targets and is_served(row))
    assert_trees_close(exported.call(*operands), row.expected(*operands), 1e-11)


@only_if(lambda row: row.reference is STOCK)
@pytest.mark.unfused
def test_enable_gives_stock_answers_from_our_kernels(row):
    operands, program = row.make((3,)), extended(row, row.stock)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = reference(program, *operands)
    with jaxkernels.enabled(), like_stock():
        assert_trees_close(jax.jit(program)(*operands), expected, 1e-10)
        text = jax.jit(functools.partial(row.call, STOCK)).lower(*operands).as_text()
    assert ("@jaxkernels_" in text) == is_served(row)
    assert not re.search("@(lapack|cusolver|cuhybrid)_", text)
