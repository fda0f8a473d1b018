"""Counts a member's work, for the cost model."""

import math
from collections.abc import Iterable, Iterator

from jaxkernels._src.fusion.batch import axes, operations
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.graph.nodes import Block, Node, Value
from jaxkernels._src.routing import fusion as routing
from jaxkernels._src.routing.cost_model import CostModel

_KINDS = {
    **dict.fromkeys(operations.MOVES, "move"),
    **dict.fromkeys(("gather", "scatter"), "index"),
    **dict.fromkeys(("reduce", "reduce_window"), "reduce"),
    **dict.fromkeys(("sort", "top_k"), "sort"),
    **dict.fromkeys(("while", "case"), "loop"),
    "dot_general": "product",
    operations.MATMUL: "product",
}
# XLA calls the C library for these, one entry at a time.
_SERIAL = frozenset(("power", "tan", "cbrt", "atan2", "remainder", "asinh", "acosh", "lgamma"))
# Times the cube of the order, in instructions. The others are like LU.
_ITERATIVE = {"syevd": 15, "gesdd": 25, "geev": 60, "gees": 60, "expm": 8, "expm_frechet": 24}
QR_TARGETS = ("geqrf", "orgqr", "ormqr", "qr")
# As in csrc/host/fused/direct.cc.
_DIRECT = frozenset(("geqrf", "orgqr", "ormqr", "lu_pivots_to_permutation"))
_DIRECT_IF_SQUARE = frozenset(
    ("getrf", "gesv", "inv", "det", "slogdet", "trsm", "potrs", "getrs", "potrf", "gesdd", "syevd")
)


def kind_of(node: Node) -> str | None:
    """None for what is free."""
    if operations.is_elementwise(node):
        return "elementwise"
    is_routine = node.op == "custom_call" and operations.target_of(node) != operations.UNDEFINED
    return _KINDS.get(operations.name_of(node), "routine" if is_routine else None)


def moved(node: Node) -> Value:
    """The array whose size says how much a node does."""
    if node.op in ("dynamic_update_slice", "scatter"):
        return node.operands[1 if node.op != "scatter" else -1]
    return node.operands[0] if node.op == "reduce" else node.result


def multiplications(node: Node) -> int:
    if node.op == "dot_general":
        dims = node["dot_dimension_numbers"].lhs_contracting_dimensions
        return node.result.size * math.prod(node.operands[0].shape[dim] for dim in dims)
    return node.result.size * math.prod(node.operands[0].shape[-2:]) // node.result.shape[-2]


def _reals(value: Value) -> int:
    return value.size * (2 if value.dtype.kind == "c" else 1)


def _counts(node: Node, kind: str) -> tuple[int, int]:
    """Entries and instructions."""
    values = (*node.operands, *node.results)
    if kind == "loop":
        return sum(min(_reals(value), 64) for value in node.results), 2
    entries = _reals(moved(node))
    if kind == "elementwise":
        return entries, moved(node).size * operations.work_per_entry(node)
    if kind == "product":  # An operand that members share is read once for all of them.
        own = sum(_reals(x) * x.copies for x in values) // max(x.copies for x in values)
        return own, multiplications(node) * (entries // max(node.result.size, 1)) ** 2
    if kind == "routine":
        factor = _ITERATIVE.get(node["call_target_name"].removeprefix("jaxkernels_"), 0.5)
        largest = max(map(_reals, values))
        order = min(node.operands[0].shape[-2:])
        if operations.target_of(node) == operations.COSINES:  # A long one takes an FFT.
            order = min(node.result.shape[-2], 32)
        return sum(map(_reals, values)), int(factor * largest * order)
    if kind == "sort":
        return entries, int(2 * entries * math.log2(max((2, *node.operands[0].shape))) ** 2)
    inner = sum(map(operations.work_per_entry, node.blocks[0].nodes)) if node.blocks else 0
    return entries, entries * inner


def _reflectors(node: Node) -> tuple[int, int]:
    if (operations.target_of(node) or "").removeprefix("jaxkernels_") not in QR_TARGETS:
        return 0, 0
    return node.operands[0].shape[-2], node.operands[0].shape[-1]


def _is_adapted(node: Node) -> bool:
    """Whether the Host library runs a routine on copies, in its layout for single calls."""
    name, first = node["call_target_name"].removeprefix("jaxkernels_"), node.operands[0]
    is_square = len(set(first.shape[-2:])) == 1
    direct = name in _DIRECT or (name in _DIRECT_IF_SQUARE and is_square)
    return not direct or first.dtype.kind == "c"


def _nodes(block: Block, repeats: float) -> Iterator[tuple[Node, float]]:
    for node in block.nodes:
        inner = repeats * axes.trips(node) if node.op == "while" else repeats
        yield node, inner
        if node.op in ("while", "case"):
            for each in node.blocks:
                yield from _nodes(each, inner if node.op == "while" else inner / len(node.blocks))


def _real_bytes(values: Iterable[Value]) -> int:
    return 8 if any(value.dtype in ("float64", "complex128") for value in values) else 4


def _lanes_of(values: Iterable[Value], vector_bytes: int) -> int:
    """As many as fill a vector with the widest kind of float."""
    return max(vector_bytes // _real_bytes(values), 1)


def _values(member: Member) -> Iterator[Value]:
    return (x for node in member.body.walk() for x in (*node.operands, *node.results))


def lanes(member: Member, vector_bytes: int) -> int:
    """The members in a vector."""
    varying = (value for value in _values(member) if value.varying)
    return _lanes_of(varying, vector_bytes) if member.batch_shape else 1


def row_lanes(member: Member, vector_bytes: int) -> int:
    """The entries of one array in a vector."""
    if member.batch_shape:
        return 1
    return min(_lanes_of(_values(member), vector_bytes), routing.MOST_ROW_LANES)


def live_bytes(block: Block) -> int:
    """Roughly, without what loops carry. A move takes no memory, but keeps its operand alive."""
    alive, size, most = set[Value](), 0, 0

    def own(value: Value) -> int:
        computed = value.node and kind_of(value.node) not in (None, "move", "loop")
        return value.size * value.dtype.itemsize if computed else 0

    for node in reversed(block.nodes):
        inner = map(live_bytes, node.blocks) if node.op in ("while", "case") else ()
        most = max(most, size + max(inner, default=0))
        size -= sum(map(own, alive.intersection(node.results)))
        size += sum(map(own, set(node.operands) - alive))
        alive.update(node.operands)
    return most


def take(member: Member, width: int) -> routing.Census:
    work, adapted, votes, kept, serial = [], [], 0.0, 0, 0.0
    for node, repeats in _nodes(member.body, 1):
        votes += repeats * (node.op == "vote")
        if not (kind := kind_of(node)) or not node.results:
            continue
        if node.op == "while":
            kept += sum(x.size * x.dtype.itemsize for x in node.results)
        if kind == "index" and not node.operands[len(node.results)].varying:
            kind = "move"
        values = (*node.operands, *node.results)
        touched = values if kind in ("product", "routine") else [moved(node)]
        largest = max(x.size * x.dtype.itemsize for x in touched)
        copies = max(value.copies for value in values)
        is_outer = kind == "product" and multiplications(node) == node.result.size
        terms = moved(node).size // max(node.results[0].size, 1) if node.op == "reduce" else 0
        entries, instructions = _counts(node, kind)
        work.append(
            routing.Work(
                kind,
                repeats,
                entries,
                instructions,
                copies,
                largest,
                is_outer,
                terms,
                _reflectors(node),
            )
        )
        if kind == "routine" and _is_adapted(node):
            adapted.append(work[-1])
        if node.op in _SERIAL and node.result.dtype.kind in "fc":
            serial += repeats * copies * node.result.size
    outputs = list(zip(member.body.operands, member.outputs, strict=True))
    read = sum(_reals(x) for x in member.body.parameters if x.varying)
    written = sum(_reals(x) for x, boundary in outputs if any(boundary.placement))
    summed = sum(_reals(x) for x, boundary in outputs if boundary.partial)
    counts = (read + written, summed, kept, votes, serial, written)
    return routing.Census(member.count, width, work, *counts, adapted, _real_bytes(_values(member)))


def expansion(member: Member, counts: routing.Census, costs: CostModel) -> tuple[int, int]:
    """The best of `costs.expansions` whose code is not too long."""
    sized = []
    for node, _ in _nodes(member.body, 1):
        if (kind := kind_of(node)) and node.results:
            entries, instructions = _counts(node, kind)
            if kind == "elementwise":  # Long functions are soon called, not written out.
                instructions = min(instructions, 4 * entries)
            elif kind in ("routine", "loop", "index", "sort"):
                instructions = entries * (4 if kind == "index" else 1)
            sized.append((kind, moved(node).size, instructions))
    for small, written in costs.expansions(counts):
        length = sum(
            instructions
            if size <= small and (kind != "product" or instructions <= written)
            else 120
            if kind == "product"
            else 12
            for kind, size, instructions in sized
        )
        if length <= costs.most_instructions(len(sized)):
            break
    return small, written
