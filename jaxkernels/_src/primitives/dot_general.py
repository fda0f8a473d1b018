"""Standing in for `lax.dot_general`, whose operands are first arranged as stacks of matrices."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.sharding import PartitionSpec

from jaxkernels._src.core.problem import Dim, Problem, is_static
from jaxkernels._src.factory import stock
from jaxkernels._src.primitives.product import MATMUL, flags_of
from jaxkernels._src.routing.cuda import why_dot_general_stays


def _reshape(x: Array, shape: tuple[Dim, ...], batch_rank: int) -> Array:
    """Keeps the batch axes, which alone may be sharded."""
    sharding = _batch_sharding(jax.typeof(x), range(batch_rank), len(shape))
    return lax.reshape(x, shape, out_sharding=sharding if any(sharding.spec) else None)


def _batch_sharding(aval: Any, batch: Sequence[int], rank: int) -> Any:
    """Of an array of this rank, whose leading axes are the `batch` axes of `aval`."""
    leading = [aval.sharding.spec.partitions[axis] for axis in batch]
    return aval.sharding.update(spec=PartitionSpec(*leading, *[None] * (rank - len(leading))))


def _is_split(sharding: Any, allowed: Sequence[int] = ()) -> bool:
    spec = sharding.spec
    others = (names for axis, names in enumerate(spec.partitions) if axis not in allowed)
    return any(others) or bool(spec.unreduced or spec.reduced)


def _explicit_devices(aval: Any) -> int:
    mesh = aval.sharding.mesh
    return math.prod(mesh.shape[axis] for axis in mesh.explicit_axes)


@dataclasses.dataclass(frozen=True)
class _Operand:
    aval: Any
    batch: tuple[int, ...]
    inner: tuple[int, ...]

    @property
    def free(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(self.aval.ndim) if axis not in self.batch + self.inner)

    @property
    def inner_first(self) -> bool:
        """Whether the summed axes become the rows. It follows the order in memory."""
        return bool(self.inner and self.free) and max(self.inner) < max(self.free)

    def extents(self, axes: Sequence[int]) -> tuple[Dim, ...]:
        return tuple(self.aval.shape[axis] for axis in axes)

    def _core(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (self.inner, self.free) if self.inner_first else (self.free, self.inner)

    def arranged_type(self) -> Any:
        shape = (*self.extents(self.batch), *(math.prod(self.extents(x)) for x in self._core()))
        return jax.ShapeDtypeStruct(shape, self.aval.dtype)

    def is_arranged(self) -> bool:
        in_order = len(self.free) == 1 and self.batch == tuple(range(self.aval.ndim - 2))
        return in_order and len(self.inner) == 1 and not self.aval.sharding.mesh.explicit_axes

    def arrange(self, x: Array) -> Array:
        rows, columns = self._core()
        x = lax.transpose(x, self.batch + rows + columns)
        return _reshape(x, self.arranged_type().shape, len(self.batch))


def _why_not_plain(lhs: Any, rhs: Any, precision: Any, result_dtype: Any) -> str | None:
    if lhs.dtype != rhs.dtype or (result_dtype is not None and result_dtype != lhs.dtype):
        return "no kernel for mixed dtypes"
    if lhs.dtype.name not in MATMUL.dtypes:
        return f"no kernel for {lhs.dtype}"
    # The kernels work in full precision, which satisfies every lax.Precision.
    if isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset):
        return "the call names an algorithm"
    return None


def _why_not_local(a: _Operand, b: _Operand, out_sharding: Any) -> str | None:
    """Our kernel serves only calls for which no device needs another's numbers."""
    rank = len(a.batch)
    splits = [[x.aval.sharding.spec.partitions[axis] for axis in x.batch] for x in (a, b)]
    if out_sharding is not None:
        splits.append([*out_sharding.spec.partitions, *[None] * rank][:rank])
    if (
        any(_is_split(x.aval.sharding, x.batch) for x in (a, b))
        or (out_sharding is not None and _is_split(out_sharding, range(rank)))
        or any(split != splits[0] for split in splits)
    ):
        return "it is sharded other than along its batch"
    if any(splits[0]) and not is_static(*a.aval.shape, *b.aval.shape):
        return "it is sharded and has a symbolic shape"
    return None


@stock.replaces("dot_general")
@functools.lru_cache(maxsize=1024)
def _replace_dot_general(
    lhs: Any,
    rhs: Any,
    *,
    dimension_numbers: Any,
    precision: Any,
    preferred_element_type: Any,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> stock.Replacement | str:
    if reduction_order is not None:
        return "the call sets reduction_order"
    (inner_a, inner_b), (batch_a, batch_b) = dimension_numbers
    pairs = sorted(zip(inner_a, inner_b, strict=True))
    a = _Operand(lhs, tuple(batch_a), tuple(axis for axis, _ in pairs))
    b = _Operand(rhs, tuple(batch_b), tuple(axis for _, axis in pairs))
    reason = _why_not_plain(lhs, rhs, precision, preferred_element_type)
    if reason := reason or _why_not_local(a, b, out_sharding):
        return reason

    def objection(platform: str, problem: Problem, devices: int) -> str | None:
        if devices > max(map(_explicit_devices, (lhs, rhs))):
            return "on an Auto mesh, XLA may shard it along any axis"
        return why_dot_general_stays(problem) if platform == "cuda" else None

    def finish(x: Array) -> list[Array]:
        x = _reshape(x, a.extents(a.batch + a.free) + b.extents(b.free), len(a.batch))
        sharding = jax.typeof(x).sharding
        # Unless it is pinned, as stock's result is, XLA may shard it to suit one of its users.
        return [jax.reshard(x, sharding) if sharding.mesh.explicit_axes else x]

    return stock.Replacement(
        MATMUL,
        flags_of(transpose_a=a.inner_first, transpose_b=not b.inner_first),
        finish,
        arrangement=stock.Arrangement(
            (a.arranged_type(), b.arranged_type()), lambda x, y: (a.arrange(x), b.arrange(y))
        ),
        objection=objection,
        verbatim=a.is_arranged() and b.is_arranged(),
    )
