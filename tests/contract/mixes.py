"""Sharded and replicated operands together under `shard_map`."""

import itertools

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, PartitionSpec

from support import assert_trees_close
from support.contract import mesh_of, with_gradients


def check_mixes_in_shard_map(row, n, run=False):
    """Each operand is sharded, or its first member is replicated, in every mix.

    Each is traced with its gradients, whose sums over devices follow from the types. If `run`, the
    mix that replicates only the first operand is also compared with the same call on one device.
    """
    operands, mesh = row.make((4,), n=n), mesh_of(AxisType.Auto)
    batch, whole = PartitionSpec("batch"), PartitionSpec()
    extended = with_gradients if row.differentiable else lambda fn: fn

    def in_shard_map(mix):
        def local(*xs):
            results = row.raw(*xs)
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
        return row.raw(jnp.broadcast_to(first[:1], first.shape), *rest)

    for mix in itertools.product([True, False], repeat=len(operands)):
        fn = in_shard_map(mix)
        traced = jax.jit(extended(fn) if any(mix) else fn).trace(*operands)
        if run and len(mix) > 1 and not mix[0] and all(mix[1:]):
            expected = jax.jit(extended(on_one_device))(*operands)
            assert_trees_close(traced.lower().compile()(*operands), expected, 1e-10)
