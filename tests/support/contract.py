"""Checks of the contract that every operation meets. A family's tests supply the cases."""

import dataclasses
import itertools
import re
import types
from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxkernels
import support
from support import assert_trees_close, seeded, to_numpy

COLLECTIVES = re.compile(r"all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")
STOCK = types.SimpleNamespace(
    linalg=jnp.linalg, scipy=jax.scipy, lax=jax.lax, fft=jnp.fft, matmul=jnp.matmul
)


@dataclasses.dataclass(frozen=True)
class Case:
    """An operation whose results are unique, and so can be compared with stock JAX's."""

    name: str
    # Takes a namespace (jaxkernels, or STOCK) and the operands.
    apply: Callable
    # Takes a generator, a batch shape, an order and a dtype; returns the operands.
    operands: Callable
    n: int = 5

    def ours(self, *operands):
        return self.apply(jaxkernels, *operands)

    def stock(self, *operands):
        return self.apply(STOCK, *operands)

    def make(self, batch_shape, dtype="float64", n=None):
        rng = seeded(self.name, batch_shape, dtype)
        return self.operands(rng, batch_shape, self.n if n is None else n, dtype)


def loss(fn):
    """A real, nonlinear function of all the inexact results."""

    def scalar(*operands):
        leaves = [x for x in jax.tree.leaves(fn(*operands)) if jnp.issubdtype(x.dtype, jnp.inexact)]
        return sum(jnp.sin(x.real + 0.5 * x.imag).sum() for x in leaves)

    return scalar


def gradient(fn, count):
    return jax.grad(loss(fn), argnums=tuple(range(count)))


def reference(fn, *operands):
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return to_numpy(jax.jit(fn)(*operands))


def mesh_of(axis_type):
    return jax.make_mesh((4,), ("batch",), (axis_type,), devices=jax.devices("cpu"))


def shard(mesh, x, *spec):
    return jax.device_put(x, NamedSharding(mesh, PartitionSpec(*spec)))


def run_without_collectives(fn, *operands):
    compiled = jax.jit(fn).lower(*operands).compile()
    assert not COLLECTIVES.search(compiled.as_text())
    return compiled(*operands)


def with_gradients(fn):
    """Gives the results of `fn`, and the gradients of its `loss` by the inexact operands."""

    def program(*xs):
        moving = tuple(i for i, x in enumerate(xs) if jnp.issubdtype(x.dtype, jnp.inexact))
        results, pull_back = jax.vjp(
            lambda *ys: fn(*(ys[moving.index(i)] if i in moving else x for i, x in enumerate(xs))),
            *(xs[i] for i in moving),
        )
        weights = jax.grad(lambda r: 0.0 + loss(lambda: r)(), allow_int=True)(results)
        return results, pull_back(weights)

    return program


def check_mixes_in_shard_map(case, differentiable=True, run=False):
    """Each operand is sharded, or its first member is replicated, in every mix.

    Each is traced with its gradients, whose sums over devices follow from the types. If `run`, the
    mix that replicates only the first operand is also compared with the same call on one device.
    """
    operands, mesh = case.make((4,)), mesh_of(AxisType.Auto)
    batch, whole = PartitionSpec("batch"), PartitionSpec()
    extended = with_gradients if differentiable else lambda fn: fn

    def in_shard_map(mix):
        def local(*xs):
            results = case.ours(*xs)
            varying = [
                bool(jax.typeof(x).manual_axis_type.varying) for x in jax.tree.leaves(results)
            ]
            assert any(varying) == any(mix), mix
            return results

        def fn(*xs):
            specs = tuple(batch if sharded else whole for sharded in mix)
            xs = (x if sharded else x[:1] for x, sharded in zip(xs, mix, strict=True))
            return jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=batch)(*xs)

        return fn

    def on_one_device(first, *rest):
        return case.ours(jnp.broadcast_to(first[:1], first.shape), *rest)

    for mix in itertools.product([True, False], repeat=len(operands)):
        fn = in_shard_map(mix)
        traced = jax.jit(extended(fn) if any(mix) else fn).trace(*operands)
        if run and len(mix) > 1 and not mix[0] and all(mix[1:]):
            expected = jax.jit(extended(on_one_device))(*operands)
            assert_trees_close(traced.lower().compile()(*operands), expected, 1e-10)


class Contract:
    """Subclass this as `Test...`, with a fixture `case`."""

    def test_matches_stock(self, case):
        operands = case.make((2, 3), "complex64")
        assert_trees_close(case.ours(*operands), reference(case.stock, *operands), 1e-4)
        calls = jaxkernels.explain(case.ours, *operands)
        assert calls and all(call.kernel for call in calls), calls

    def test_empty(self, case):
        for operands in case.make((0, 2)), case.make((2,), n=0):
            assert_trees_close(jax.jit(case.ours)(*operands), reference(case.stock, *operands), 0)

    def test_half_precision(self, case):
        narrow = [jnp.asarray(x, jnp.bfloat16) for x in case.make((3,), "float32")]
        expected = reference(case.stock, *(x.astype(jnp.float32) for x in narrow))
        expected = jax.tree.map(
            lambda x: x.astype(jnp.bfloat16) if x.dtype == "float32" else x, expected
        )
        assert_trees_close(jax.jit(case.ours)(*narrow), expected, 2e-2)

    def test_nested_and_partial_vmap_in_scan(self, case):
        first, *rest = case.make((2, 3, 4))

        def program(fn):
            # The first operand is shared along the outer map, and the rest along the inner one.
            inner = jax.vmap(fn, (-1, *[None] * len(rest)))
            outer = jax.vmap(inner, (None, *[0] * len(rest)) if rest else 0)

            def step(_, xs):
                mapped = jnp.moveaxis(xs[0], 1, -1)
                return None, outer(mapped[0] if rest else mapped, *(x[:, 0] for x in xs[1:]))

            return lambda *xs: jax.lax.scan(step, None, xs)[1]

        actual = jax.jit(program(case.ours))(first, *rest)
        assert_trees_close(actual, reference(program(case.stock), first, *rest), 1e-11)

    @pytest.mark.parametrize("dtype", ["float64", "complex128"])
    def test_derivatives_to_second_order(self, case, dtype):
        operands = case.make((2,), dtype)
        rng = seeded(case.name)
        tangents = tuple(support.normal(rng, x.shape, dtype) for x in operands)
        grad = jax.jit(gradient(case.ours, len(operands)))
        value = jax.jit(loss(case.ours))
        with jax.enable_checks():
            first, second = to_numpy(jax.jit(lambda x, t: jax.jvp(grad, x, t))(operands, tangents))

        def difference(fn, h=1e-6):
            ahead, behind = (
                to_numpy(fn(*(x + step * t for x, t in zip(operands, tangents, strict=True))))
                for step in (h, -h)
            )
            return jax.tree.map(lambda p, q: (p - q) / (2 * h), ahead, behind)

        slope = sum((g * t).real.sum() for g, t in zip(first, tangents, strict=True))
        np.testing.assert_allclose(slope, difference(value), rtol=1e-6, atol=1e-7)
        assert_trees_close(second, difference(grad), 1e-5)

    @pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
    def test_sharded_batch_stays_sharded(self, case, mode):
        operands = case.make((8,))
        mesh = mesh_of(AxisType.Auto if mode == "auto" else AxisType.Explicit)

        def program(*xs):
            return case.ours(*xs), gradient(case.ours, len(xs))(*xs)

        spec = PartitionSpec("batch")
        fn = (
            jax.shard_map(program, in_specs=spec, out_specs=spec)
            if mode == "shard_map"
            else program
        )
        with jax.set_mesh(mesh):
            actual = run_without_collectives(fn, *(shard(mesh, x, "batch") for x in operands))
        assert all(x.sharding.shard_shape(x.shape)[0] == 2 for x in jax.tree.leaves(actual))
        assert_trees_close(actual, jax.jit(program)(*operands), 1e-11)

    def test_every_mix_in_shard_map(self, case):
        check_mixes_in_shard_map(case)

    @pytest.mark.parametrize("keeps_targets", [True, False])
    def test_export_with_a_symbolic_batch(self, case, keeps_targets):
        """Plain export takes the stock route, so this also tests that."""
        operands = case.make((5,), "complex128")
        (batch,) = jax.export.symbolic_shape("batch")
        specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in operands]
        export = jaxkernels.export.export if keeps_targets else jax.export.export
        with jax.numpy_rank_promotion("allow"):
            exported = export(jax.jit(case.ours))(*specs)
        assert ("@jaxkernels_" in exported.mlir_module()) == keeps_targets
        assert_trees_close(exported.call(*operands), jax.jit(case.ours)(*operands), 1e-11)

    def test_enable_gives_stock_answers_from_our_kernels(self, case):
        operands = case.make((3,))

        def program(*xs):
            return case.stock(*xs), gradient(case.stock, len(xs))(*xs)

        expected = reference(program, *operands)
        with jaxkernels.enabled():
            assert_trees_close(reference(program, *operands), expected, 1e-10)
            with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
                text = jax.jit(case.stock).lower(*operands).as_text()
        assert "@jaxkernels_" in text and not re.search("@(lapack|cusolver)_", text)


def assert_members_independent(fn, *operands):
    """Results are the same, bit for bit, at any position and beside any neighbours."""
    expected = to_numpy(fn(*operands))
    count = len(operands[0])
    order = np.roll(np.arange(count)[::-1], 1)
    spoiled = [x[order] for x in operands]
    for start, poison in enumerate((np.nan, np.inf, 0)):
        spoiled[0][2 * start :: 6] = poison
    actual = to_numpy(fn(*spoiled))
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert x[1::2].tobytes() == y[order][1::2].tobytes()
