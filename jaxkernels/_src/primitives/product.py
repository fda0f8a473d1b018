"""Batched matrix products."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad
from jax.interpreters.mlir import ir
from jax.sharding import PartitionSpec

from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.core.problem import Dim, Problem, is_one
from jaxkernels._src.factory import derivatives
from jaxkernels._src.factory.kernel import Kernel


def _stock_matmul(
    a: Array,
    b: Array,
    *,
    transpose_a: bool,
    conjugate_a: bool,
    transpose_b: bool,
    conjugate_b: bool,
) -> list[Array]:
    batch = tuple(range(a.ndim - 2))
    inner = (a.ndim - 1 - transpose_a,), (b.ndim - 2 + transpose_b,)
    a, b = a.conj() if conjugate_a else a, b.conj() if conjugate_b else b
    return [lax.dot_general(a, b, (inner, (batch, batch)), precision=lax.Precision.HIGHEST)]


def _sizes(
    sizes: Mapping[str, Dim], *, transpose_a: bool, transpose_b: bool, **_: bool
) -> dict[str, Dim]:
    m, k = (sizes[letter] for letter in ("qp" if transpose_a else "pq"))
    rows, n = (sizes[letter] for letter in ("sr" if transpose_b else "rs"))
    if k != rows:
        raise ValueError(
            f"jaxkernels_matmul: op(a) must have as many columns as op(b) has rows, got {(m, k)} "
            f"and {(rows, n)}"
        )
    return {"m": m, "n": n, "k": k}


class _Product(Kernel):
    def problem(self, avals: Sequence[Any], params: Mapping[str, Any]) -> Problem:
        """Tells the routing whether an operand is shared: XLA then makes one long product."""
        a, b = avals
        shared = any(
            is_one(x) != is_one(y) for x, y in zip(a.shape[:-2], b.shape[:-2], strict=True)
        )
        return super().problem(avals, {**params, "shared": shared})

    def lower_through_transposes(
        self, platform: str, ctx: Any, *operands: Any, **flags: bool
    ) -> Sequence[Any]:
        """XLA folds `a.mT` into its own product, but would make a copy for a custom call."""
        values, avals = list(operands), list(ctx.avals_in)
        for index, flag in enumerate(("transpose_a", "transpose_b")):
            *batch, rows, columns = avals[index].shape
            if (source := _transposed_from(values[index], len(batch))) is not None:
                values[index], flags[flag] = source, not flags[flag]
                avals[index] = avals[index].update(shape=(*batch, columns, rows))
        return self._lower(platform, ctx.replace(avals_in=avals), *values, **flags)


def _transposed_from(value: Any, batch_rank: int) -> Any:
    """If this MLIR value is another with its last two axes exchanged, that other."""
    if isinstance(value.owner, ir.Block) or value.owner.name != "stablehlo.transpose":
        return None
    order = list(ir.DenseI64ArrayAttr(value.owner.attributes["permutation"]))
    exchanged = order == [*range(batch_rank), batch_rank + 1, batch_rank]
    return value.owner.operands[0] if exchanged else None


MATMUL = _Product("jaxkernels_matmul", fallback=_stock_matmul, sizes=_sizes)
# Without this the factory's rules stay, and a transposed operand costs a copy.
with contextlib.suppress(jax_compat.InternalsMovedError):
    jax_compat.register_uncached(
        MATMUL.primitive,
        {
            name: functools.partial(MATMUL.lower_through_transposes, name)
            for name in registry.LIBRARIES
        },
        contextlib.ExitStack(),  # The primitive is ours, so this is for good.
    )


def flags_of(
    transpose_a: bool = False,
    conjugate_a: bool = False,
    transpose_b: bool = False,
    conjugate_b: bool = False,
) -> dict[str, bool]:
    return {
        "transpose_a": transpose_a,
        "conjugate_a": conjugate_a,
        "transpose_b": transpose_b,
        "conjugate_b": conjugate_b,
    }


def product(
    a: Array,
    b: Array,
    *,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    transpose_b: bool = False,
    conjugate_b: bool = False,
) -> Array:
    """op(a) op(b) in full precision. Where XLA's product is faster, it lowers to that."""
    return MATMUL(a, b, **flags_of(transpose_a, conjugate_a, transpose_b, conjugate_b))[0]


def accepts(a: Any, b: Any) -> bool:
    """Whether `product` takes arrays of these types: matrices of one dtype, each on one device."""
    return all(
        x.ndim >= 2
        and x.dtype.name == a.dtype.name in MATMUL.dtypes
        and all(axis is None for axis in x.sharding.spec.partitions[x.ndim - 2 :])
        for x in (a, b)
    )


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` in full precision, for any operands."""
    if accepts(jax.typeof(a), jax.typeof(b)):
        return product(a, b)
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


@derivatives.jvp(MATMUL)
def _matmul_jvp(primals: Any, tangents: Any, **flags: bool) -> Any:
    (a, b), (da, db) = primals, tangents
    terms = [
        product(x, y, **flags) for x, y in ((da, b), (a, db)) if x is not None and y is not None
    ]
    return [product(a, b, **flags)], [sum(terms[1:], terms[0]) if terms else None]


def _summed_product(a: Array, b: Array, like: Any, **flags: bool) -> Array:
    """`product`, summed over the batch axes that `like` lacks without forming the terms."""
    rank = like.ndim - 2
    if all(is_one(a.shape[i]) and is_one(b.shape[i]) for i in range(rank) if is_one(like.shape[i])):
        x = product(a, b, **flags)
        same = jax.typeof(x).sharding.spec == like.sharding.spec
        return x if same else jax.reshard(x, like.sharding)

    def axes(x: Any) -> list[int]:
        return [axis for axis in range(rank) if not is_one(x.shape[axis])]

    row, inner, column = range(rank, rank + 3)
    operands: list[Any] = []
    for x, side, core in (a, "a", [row, inner]), (b, "b", [inner, column]):
        squeezed = lax.squeeze(x, [axis for axis in range(rank) if is_one(x.shape[axis])])
        operands.append(squeezed.conj() if flags[f"conjugate_{side}"] else squeezed)
        operands.append(axes(x) + (core[::-1] if flags[f"transpose_{side}"] else core))
    spec = PartitionSpec(*(like.sharding.spec.partitions[axis] for axis in axes(like)), None, None)
    x = jnp.einsum(
        *operands,
        [*axes(like), row, column],
        precision=lax.Precision.HIGHEST,
        out_sharding=like.sharding.update(spec=spec) if like.sharding.mesh.explicit_axes else None,
    )
    return lax.expand_dims(x, [axis for axis in range(rank) if is_one(like.shape[axis])])


def _matmul_transpose(
    cotangents: Any,
    a: Any,
    b: Any,
    *,
    transpose_a: bool,
    conjugate_a: bool,
    transpose_b: bool,
    conjugate_b: bool,
) -> list[Array | None]:
    """op(a) receives ct op(b)^T, and op(b) receives op(a)^T ct. Each op is its own inverse."""
    (ct,) = cotangents
    if ad.is_undefined_primal(a) and ad.is_undefined_primal(b):
        raise TypeError("jaxkernels_matmul is linear in each operand, but not in both at once")
    if isinstance(ct, ad.Zero):
        return [None, None]
    mixed = conjugate_a != conjugate_b
    if ad.is_undefined_primal(a):
        if transpose_a:
            da = _summed_product(b, ct, a.aval, **flags_of(transpose_b, mixed, True, conjugate_a))
        else:
            da = _summed_product(
                ct, b, a.aval, **flags_of(False, conjugate_a, not transpose_b, mixed)
            )
        return [da, None]
    if transpose_b:
        db = _summed_product(ct, a, b.aval, **flags_of(True, conjugate_b, transpose_a, mixed))
    else:
        db = _summed_product(a, ct, b.aval, **flags_of(not transpose_a, mixed, False, conjugate_b))
    return [None, db]


ad.primitive_transposes[MATMUL.primitive] = _matmul_transpose
