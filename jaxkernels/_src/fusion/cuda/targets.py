"""Which calls of the library's targets a kernel can make: in registers, or else in loops, on a
thread's stack or in a team's shared memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.core import cuda_needs, registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.core.signature import Field, Signature
from jaxkernels._src.fusion.batch import census, operations
from jaxkernels._src.fusion.cuda.grid import LANES
from jaxkernels._src.fusion.cuda.rolled_operations import OPERATIONS
from jaxkernels._src.fusion.graph.nodes import Node
from jaxkernels._src.routing import cuda_fusion as routing

Sizes = Mapping[str, int]  # By the signature's letters, in the order of their first use.

_PERMUTATION = "lu_pivots_to_permutation"
_LARGEST_UNROLLED = {"potrf": 16, _PERMUTATION: 32, "dct": 32}  # Orders, and lengths.
_EITHER = ("potrs", "getrf", "getrs", "trsm", "gesv", "inv", "det", "slogdet")
_SPECTRAL = ("syevd", "gesdd")
# Where those targets use Jacobi's method: LargestOrderAlone in csrc/cuda/tuning.h.
_LARGEST_JACOBI = {"float32": 8, "float64": 6, "complex64": 4, "complex128": 4}
_SPACING = 16  # Entries that a plan may leave after an array.


def short_name(target: str) -> str:
    return target.removeprefix("jaxkernels_")


def signature(target: str) -> Signature:
    known = operations.signature(target)
    assert known
    return known


def fields(target: str) -> tuple[Field, ...]:
    return signature(target).operands + signature(target).results


def sizes_of(target: str, arrays: Sequence[Any]) -> Sizes | None:
    """None if the arrays disagree."""
    sizes: dict[str, int] = {}
    for field, array in zip(fields(target), arrays, strict=False):
        for letter, extent in zip(field.core, field.core_shape(array), strict=False):
            if sizes.setdefault(letter, extent) != extent:
                return None
    return sizes


def _checked_sizes(node: Node, target: str) -> Sizes | None:
    """None for a malformed call, which stays with XLA so that its handler says what is wrong."""
    values = [*node.operands, *node.results]
    sizes, dtype = sizes_of(target, values), values[0].dtype
    if sizes is None or dtype.name not in registry.LIBRARIES["cpu"].targets[target].dtypes:
        return None
    if any(x.dtype != field.dtype(dtype) for field, x in zip(fields(target), values, strict=False)):
        return None
    library, problem = (
        registry.LIBRARIES["cuda"],
        Problem(dtype, (1,), sizes, operations.flags(node)),
    )
    needs = cuda_needs.ask(library.path, library.targets[target], problem, portable=True)
    return None if needs.obstacle else sizes


def is_large(sizes: Sizes) -> bool:
    """Whether a call's matrix is too large to stay in registers beside the rest of a kernel."""
    columns = sizes.get("n", 0)
    return sizes.get("m", columns) * columns > routing.MOST_ENTRIES_OF_SMALL_ROUTINE


def unrolls(name: str, sizes: Sizes, dtype: np.dtype, team: int) -> bool:
    columns = sizes.get("n", 0)
    rows = sizes.get("m", columns)
    if team > 1 and name in OPERATIONS and is_large(sizes):
        return False
    if name in _SPECTRAL:
        return rows == columns <= _LARGEST_JACOBI[dtype.name]
    if name in _LARGEST_UNROLLED:
        return columns <= _LARGEST_UNROLLED[name]
    if name not in _EITHER + census.QR_TARGETS or (name == "getrf" and rows != columns):
        return False
    return routing.unrolls(rows, max(columns, sizes.get("p", 0)))


def deals_rows(name: str, sizes: Sizes, dtype: np.dtype, team: int) -> bool:
    """Whether a call that is not unrolled keeps its matrix in a team's registers."""
    if name not in census.QR_TARGETS or not all(sizes.get(letter, 1) for letter in "krc"):
        return False
    return routing.deals_rows(sizes["m"], sizes["n"], dtype.itemsize, team)


def scratch_bytes(target: str, arrays: Sequence[Any]) -> int:
    """What a member needs for a call that is not unrolled."""
    padded = []
    for field, x in zip(fields(target), arrays, strict=False):
        rows, columns = (1, 1, *field.core_shape(x))[-2:]
        padded.append((rows * (columns | 1) + _SPACING) * max(x.dtype.itemsize, 4))
    operands = len(signature(target).operands)
    larger = max(sum(padded[:operands]), sum(padded[operands:]))
    return -(-int(OPERATIONS[short_name(target)].room * larger) // 16) * 16


def is_routine(node: Node) -> bool:
    target = operations.target_of(node)
    return bool(target and target != operations.MATMUL and operations.signature(target))


def fits(node: Node, width: int, team: int) -> bool:
    """Whether a warp with this many members, each with this many threads, can make the call."""
    target, values = node["call_target_name"], (*node.operands, *node.results)
    call = short_name(target), sizes_of(target, values) or {}, values[0].dtype, team
    if unrolls(*call) or deals_rows(*call):
        return True
    if short_name(target) not in OPERATIONS:
        return False
    if team == 1:
        return scratch_bytes(target, values) <= routing.MOST_ROUTINE_BYTES
    return width * scratch_bytes(target, values) <= routing.MOST_TEAM_ROUTINE_BYTES


def why_unsupported(node: Node) -> str | None:
    if not is_routine(node):
        return None
    target = node["call_target_name"]
    name = short_name(target)
    if name not in OPERATIONS and name not in _LARGEST_UNROLLED:
        return "CUDA kernels lack this operation"
    sizes = _checked_sizes(node, target) if node.operands else None
    if sizes is None:
        return "it does not match its target's signature"
    if name in _SPECTRAL and sizes.get("p") and not unrolls(name, sizes, node.operands[0].dtype, 1):
        return "in a kernel its vectors could have other signs"  # The target has another method.
    return None if fits(node, 1, LANES) else "its matrices are too large for a warp"
