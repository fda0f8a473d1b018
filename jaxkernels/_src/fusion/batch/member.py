"""One member's share of a region: the same operations, on arrays without the batch.

A dimension keeps its place, with the batch divided out of its extent. Three operations are new:
`vote` is `any` over the whole batch, `once` is its operand in one member and zero in the others,
and `give_up` leaves the program to XLA.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from jaxkernels._src.fusion.batch import loops, operations, recomputing
from jaxkernels._src.fusion.batch.axes import Axis, Port, locate
from jaxkernels._src.fusion.batch.regions import Region
from jaxkernels._src.fusion.graph import simplify
from jaxkernels._src.fusion.graph.attributes import filled
from jaxkernels._src.fusion.graph.nodes import Block, Node, Use, Value, used

Placement = tuple[int | None, ...]  # The stride of each axis of the batch.

_LARGEST_LITERAL = 1024  # Larger constants reach a kernel as operands.
_DEEPEST_FLAG = 8


@dataclasses.dataclass(frozen=True)
class Boundary:
    """An input or an output, as the whole program has it."""

    value: Value
    placement: Placement
    partial: bool = False


@dataclasses.dataclass
class Member:
    batch_shape: tuple[int, ...]
    body: Block
    inputs: list[Boundary]
    outputs: list[Boundary]

    @property
    def count(self) -> int:
        return math.prod(self.batch_shape)


def segments(
    size: int, placement: Placement, batch_shape: Sequence[int], unit: int = 1
) -> list[tuple[int, int, int | None]]:
    """Cuts the strides from `unit` to `unit * size` into (extent, stride, axis), outermost first.

    The axis is None for a run of the member's own entries.
    """
    found: list[tuple[int, int, int | None]] = []
    inner, end = unit, unit * size
    for stride, axis in sorted((s, axis) for axis, s in enumerate(placement) if s):
        if unit <= stride < end:
            found += [(stride // inner, inner, None), (batch_shape[axis], stride, axis)]
            inner = stride * batch_shape[axis]
    found.append((end // inner, inner, None))
    return [segment for segment in reversed(found) if segment[0] > 1]


class _Extraction:
    def __init__(self, region: Region, batch: Sequence[Axis]) -> None:
        self._batch, self._partial = batch, region.partial
        self._region, self._repeating = region, 0
        self._recomputed: set[Node] = set()
        self._shape = tuple(axis.extent for axis in batch)
        self._values: dict[tuple[Value, Placement], Value] = {}
        self._constant: dict[Value, bool] = {}
        self._body = Block([], [], [])
        self._inputs: list[Boundary] = []
        for node in region.nodes:
            if node.op not in operations.LIGHT:
                self._copy(node, self._body.nodes)
        outputs = [Boundary(x, self._placement(x), x in self._partial) for x in region.outputs]
        self._body.operands = [self._values[each.value, each.placement] for each in outputs]
        self.member = Member(self._shape, self._body, self._inputs, outputs)

    def _placement(self, port: Port) -> Placement:
        return tuple(axis.strides.get(port) for axis in self._batch)

    def _share(self, value: Value, placement: Placement, partial: bool = False) -> Value:
        shape, copies = list(value.shape), 1
        for stride, extent in zip(placement, self._shape, strict=True):
            if stride:
                shape[locate(value.shape, stride, extent)[0]] //= extent  # type: ignore[index]
                copies *= extent
        known = None if partial else value.known
        return Value(tuple(shape), value.dtype, None, None, known, copies, copies > 1 or partial)

    def _define(self, value: Value) -> Value:
        placement = self._placement(value)
        self._values[value, placement] = self._share(value, placement, value in self._partial)
        return self._values[value, placement]

    def _is_constant(self, value: Value, depth: int = 0) -> bool:
        """Whether it is small and follows from literals, so that the kernel can fold it."""
        if value not in self._constant:
            node = value.node
            self._constant[value] = bool(
                node
                and depth < 12
                and value.size <= _LARGEST_LITERAL
                and not node.blocks
                and node.op not in ("custom_call", "dot_general", "optimization_barrier")
                and not operations.why_unsupported(node)
                and all(self._is_constant(operand, depth + 1) for operand in node.operands)
            )
        return self._constant[value]

    def _is_worth_repeating(self, node: Node) -> bool:
        """Proofs about a loop need to see where the flags that it starts with come from."""
        if node.op in operations.LIGHT:
            return node.op != "constant"
        is_flag = operations.is_elementwise(node) and node.result.dtype == bool
        near = self._repeating < _DEEPEST_FLAG and node not in self._region.admitted
        return is_flag and near and not node.result.shape

    def _is_recomputed(self, value: Value) -> bool:
        if value.node not in self._recomputed:
            self._recomputed |= recomputing.recipe(value, self._region, self._batch)
        return value.node in self._recomputed

    def _operand(self, use: Use) -> Value:
        value, placement = used(use), self._placement(use)
        key = (value, placement)
        if key in self._values:
            return self._values[key]
        source, share = value.node, self._share(value, placement)
        if (number := value.known) is not None or not value.size:
            literal = filled(0 if number is None else number, share.dtype)
            self._body.nodes.append(Node("constant", [], [share], {"value": literal}))
        elif (
            source
            and self._placement(value) == placement
            and not operations.why_unsupported(source)
            and (
                self._is_worth_repeating(source)
                or self._is_constant(value)
                or self._is_recomputed(value)
            )
        ):
            self._repeating += 1
            self._copy(source, self._body.nodes)
            self._repeating -= 1
            return self._values[key]
        else:
            self._body.parameters.append(share)
            self._inputs.append(Boundary(value, placement))
        self._values[key] = share
        return share

    def _once(self, value: Value, axes: Sequence[int], into: list[Node]) -> Value:
        if not axes or value.known == 0:
            return value
        result = Value(value.shape, value.dtype, varying=True)
        into.append(Node("once", [value], [result], {"axes": tuple(axes)}))
        return result

    def _term(self, use: Use, into: list[Node]) -> Value:
        """For a use that takes a partial value."""
        value = self._operand(use)
        whole = used(use) not in self._partial and not any(self._placement(use))
        return self._once(value, range(len(self._batch)), into) if whole else value

    def _block(self, block: Block, partial: Sequence[bool]) -> Block:
        copy = Block(list(map(self._define, block.parameters)), [], [])
        for node in block.nodes:
            self._copy(node, copy.nodes)
        copy.operands = [
            self._term((block, i), copy.nodes) if is_partial else self._operand((block, i))
            for i, is_partial in enumerate(partial)
        ]
        return copy

    def _blocks(self, node: Node, partial: list[bool]) -> list[Block]:
        running, blocks = loops.running_blocks(node), []
        for block in node.blocks:
            if node.op == "case" and block not in running:
                results = [self._share(x, self._placement(x)) for x in node.results]
                blocks.append(Block([], [Node("give_up", [], results)], results))
            elif node.op == "case" or (node.op == "while" and block is node.blocks[1]):
                blocks.append(self._block(block, partial))
            else:
                blocks.append(self._block(block, [False] * len(block.operands)))
        return blocks

    def _copy(self, node: Node, into: list[Node]) -> None:
        if not node.blocks and not any(result.size for result in node.results):
            # XLA drops what only empty arrays need, and stock's LAPACK calls rely on that.
            for result in map(self._define, node.results):
                into.append(Node("constant", [], [result], {"value": filled(0, result.dtype)}))
            return
        partial = [result in self._partial for result in node.results]
        if node.op in ("while", "optimization_barrier"):
            terms = [index for index, is_partial in enumerate(partial) if is_partial]
        else:
            terms = loops.summands(node) if any(partial) else []
        operands = [
            self._term((node, i), into) if i in terms else self._operand((node, i))
            for i in range(len(node.operands))
        ]
        blocks, attributes = self._blocks(node, partial), node.attributes
        results = list(map(self._define, node.results))
        if node.op == "iota":
            dim, shape = node["iota_dimension"], node.result.shape
            unit = math.prod(shape[dim + 1 :])
            parts = segments(shape[dim], self._placement(node.result), self._shape, unit)
            attributes = {"iota_dimension": dim, "parts": tuple((n, axis) for n, _, axis in parts)}
        eliminated = [node in axis.eliminated_by for axis in self._batch]
        if any(eliminated):
            results[0].varying = True
        if any(eliminated) and node.op == "scatter":  # Its operand has been counted once already.
            missing = [i for i, each in enumerate(eliminated) if not each]
            operands[-1] = self._once(operands[-1], missing, into)
        into.append(Node(node.op, operands, results, attributes, blocks, node.origin))
        if any(eliminated) and node.op != "scatter":
            self._finish_elimination(node, results[0], eliminated, into)

    def _finish_elimination(
        self, node: Node, own: Value, eliminated: list[bool], into: list[Node]
    ) -> None:
        key = (node.result, self._placement(node.result))
        if not operations.is_vote(node):
            missing = [i for i, each in enumerate(eliminated) if not each]
            self._values[key] = self._once(own, missing, into)
            return

        def negated(flag: Value) -> Value:
            if operations.combiner(node) == "or":
                return flag
            into.append(Node("not", [flag], [flag.twin()]))
            return into[-1].result

        flag = negated(own)
        into.append(Node("vote", [flag], [Value(own.shape, own.dtype)], origin=node.origin))
        self._values[key] = negated(into[-1].result)


def extract(region: Region, batch: Sequence[Axis]) -> Member:
    member = _Extraction(region, [axis for axis in batch if axis.extent > 1]).member
    simplify.remove_dead(member.body)
    users = simplify.users(member.body)
    needed = [bool(users[parameter]) for parameter in member.body.parameters]
    member.inputs = list(itertools.compress(member.inputs, needed))
    member.body.parameters = list(itertools.compress(member.body.parameters, needed))
    return member
