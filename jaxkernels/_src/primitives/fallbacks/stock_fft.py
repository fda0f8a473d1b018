"""JAX's own FFT, for where it is faster than ours, kept from gathering a sharded batch."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxkernels._src.core import jax_compat

# From then on, XLA splits an FFT along its batch by itself.
_XLA_SPLITS_BATCHES = jax.__version_info__ >= (0, 12)

# It appears only while a kernel is lowered, so it needs no other rules.
_primitive = Primitive("jaxkernels_stock_fft")


def fft(x: Array, fft_type: lax.FftType, fft_lengths: tuple[int, ...]) -> Array:
    """The same as `jax.lax.fft`."""
    if _XLA_SPLITS_BATCHES:
        return lax.fft(x, fft_type, fft_lengths)
    return _primitive.bind(x, fft_type=fft_type, fft_lengths=fft_lengths)


@_primitive.def_abstract_eval
def _abstract_eval(x: Any, **params: Any) -> Any:
    return lax.fft_p.abstract_eval(x, **params)[0]


def _devices_to_split_over(ctx: Any) -> Sequence[Any]:
    """As many devices as the program has, or none where `custom_partitioning` cannot work."""
    axes, platforms = ctx.module_context.axis_context, ctx.module_context.platforms
    count = jax_compat.partition_count(ctx)
    if count == 1 or jax_compat.is_exporting(ctx) or hasattr(axes, "manual_axes"):
        return ()
    meshes = ctx.avals_in[0].sharding.mesh, jax.sharding.get_abstract_mesh()
    if any(mesh.explicit_axes for mesh in meshes) or not jax.config.jax_use_shardy_partitioner:
        return ()
    try:
        devices = jax.devices(platforms[0])
    except RuntimeError:  # Lowering for a platform that this machine lacks.
        return ()
    return devices[:count] if len(devices) >= count else ()


def _split_along_batch(
    transform: Callable[[Array], Array], ndim: int, rank: int, devices: Sequence[Any]
) -> Callable[[Array], Array]:
    """`transform` of the last `rank` axes, with each device taking its own part of the batch."""
    mesh, count = Mesh(np.array(devices), ("jaxkernels_fft",)), len(devices)

    def partition(_mesh: Any, operands: Any, _result: Any) -> Any:
        sharding = operands[0].sharding
        if sharding.shard_shape((count,) * ndim)[-rank:] != (count,) * rank:
            sharding = NamedSharding(mesh, PartitionSpec())
        return mesh, transform, sharding, (sharding,)

    inputs, outputs = ([f"{side}{axis}" for axis in range(rank)] for side in "xy")
    split = custom_partitioning(transform)
    split.def_partition(
        partition,
        sharding_rule=f"... {' '.join(inputs)} -> ... {' '.join(outputs)}",
        need_replication_factors=(*inputs, *outputs),
    )
    return split


def _lower(ctx: Any, x: Any, **params: Any) -> Any:
    def transform(x: Array) -> Array:
        return lax.fft_p.bind(x, **params)

    (aval,), rank = ctx.avals_in, len(params["fft_lengths"])
    mesh, spec = aval.sharding.mesh, aval.sharding.spec
    rule: Callable[[Array], Array] = transform
    if any(axis is not None for axis in spec.partitions):
        rule = jax.shard_map(
            transform, mesh=mesh, in_specs=spec, out_specs=spec, axis_names=set(mesh.explicit_axes)
        )
    elif aval.ndim > rank and (devices := _devices_to_split_over(ctx)):
        # JAX names the devices only for primitives that it sees before lowering. The partitioner
        # needs no more than their number, so any will do.
        ctx = jax_compat.with_devices(ctx, devices)
        rule = _split_along_batch(transform, aval.ndim, rank, devices)
    return mlir.lower_fun(rule, multiple_results=False)(ctx, x)


mlir.register_lowering(_primitive, _lower)
