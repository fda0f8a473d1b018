"""The arguments that Fourier, cosine and sine transforms share: axes, lengths and norms."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

Shape = Sequence[int]


def integers(function: str, name: str, values: Any) -> tuple[int, ...] | None:
    try:
        return None if values is None else tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{function}: {name} must hold static integers, got {values}") from None


def resolve_axes(
    function: str, ndim: int, s: Shape | None, axes: Sequence[int] | None
) -> tuple[int, ...]:
    if axes is None:
        axes = range(-(ndim if s is None else len(s)), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{function}: s and axes must have one length, got {s} and {axes}")
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise ValueError(f"{function}: axis {axis} is out of bounds for {ndim} dimensions")
    resolved = tuple(axis % ndim for axis in axes)
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{function}: axes must not repeat, got {axes}")
    return resolved


def norm_scale(function: str, norm: str | None, inverse: bool, size: int) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f"{function}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    if norm == "ortho":
        return 1 / math.sqrt(max(size, 1))
    return 1 / max(size, 1) if (norm == "forward") != inverse else 1.0


def _with_spec(x: Array, partitions: Sequence[Any]) -> Array:
    """Reshards on an Explicit mesh. Elsewhere no axis has a partition, and this does nothing."""
    sharding = jax.typeof(x).sharding
    if tuple(partitions) == tuple(sharding.spec.partitions):
        return x
    return jax.reshard(x, sharding.update(spec=PartitionSpec(*partitions)))


def gathered(x: Array, axes: Sequence[int]) -> Array:
    partitions = jax.typeof(x).sharding.spec.partitions
    return _with_spec(x, [None if axis in axes else p for axis, p in enumerate(partitions)])


def sharded_like(y: Array, given: Any) -> Array:
    """Along the axes that have kept the extents of the type `given`."""
    kept = zip(given.sharding.spec.partitions, given.shape, y.shape, strict=True)
    return _with_spec(y, [p if before == after else None for p, before, after in kept])


def resized(x: Array, extents: Mapping[int, int]) -> Array:
    """Cropped, or padded with zeros."""
    if all(extent == x.shape[axis] for axis, extent in extents.items()):
        return x
    padding = [(0, extents.get(axis, size) - size, 0) for axis, size in enumerate(x.shape)]
    return lax.pad(x, np.zeros((), x.dtype), padding)
