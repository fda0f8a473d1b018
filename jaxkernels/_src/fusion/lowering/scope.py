"""What the rules need of the block that is being lowered."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from jaxkernels._src.fusion.graph.nodes import Block, Node, Value
from jaxkernels._src.fusion.lanes.builder import Builder
from jaxkernels._src.fusion.lanes.ir import Array, Scalar
from jaxkernels._src.fusion.lowering import tensors
from jaxkernels._src.fusion.lowering.tensors import Cells, Index, Shape, Stored, Tensor
from jaxkernels._src.fusion.scalars import rules
from jaxkernels._src.fusion.scalars.complex import Element


@dataclasses.dataclass
class Kernel:
    """What all the blocks of a kernel share."""

    builder: Builder
    batch_shape: tuple[int, ...]
    small: int  # Arrays of up to this many entries are Cells.
    written_products: int  # Products of up to this many multiplications are written out.
    row_lanes: int  # How many entries of one array may share a vector: 1 if there is a batch.
    lower_block: Callable[[Scope], list[Tensor]]
    tensors: dict[Value, Tensor] = dataclasses.field(default_factory=dict)

    def coordinate(self, axis: int) -> Scalar:
        """The member's index along an axis of the batch."""
        index = self.builder.member() / math.prod(self.batch_shape[axis + 1 :])
        return index.apply("rem", self.batch_shape[axis]) if axis else index

    def element(self, node: Node, operands: Sequence[Element]) -> Element:
        """One entry of an elementwise node's result."""
        if node.op in ("reshape", "broadcast_in_dim"):
            return operands[0]
        dtype = node.result.dtype
        if node.op == "constant":
            return tensors.constant(self.builder, node["value"].array.item(), dtype)
        if node.op == "once":
            first = functools.reduce(operator.or_, map(self.coordinate, node["axes"])).eq(0)
            return tensors.choose(first, operands[0], tensors.constant(self.builder, 0, dtype))
        return rules.apply(node.op, operands, dtype, node.attributes)

    def evaluate(self, function: Block, arguments: Sequence[Element]) -> list[Element]:
        """Applies a reduction's, a scatter's or a sort's function of scalars."""
        known = dict(zip(function.parameters, arguments, strict=True))

        def lookup(value: Value) -> Element:
            return (
                known[value] if value in known else self.tensors[value].at((0,) * len(value.shape))
            )

        for node in function.nodes:
            known[node.result] = self.element(node, list(map(lookup, node.operands)))
        return list(map(lookup, function.operands))


class Scope:
    """One lowering of a block. It may overwrite the arrays that it `owns`, once they are dead."""

    def __init__(
        self, kernel: Kernel, block: Block, owns: Sequence[Array] = (), active: Scalar | None = None
    ) -> None:
        self.kernel, self.builder, self.block = kernel, kernel.builder, block
        self.active = active  # The lanes whose results an enclosing loop will keep.
        self.inputs = [node.inputs() for node in block.nodes]  # By position.
        self.last_use: dict[Value, int] = {}
        for position, inputs in enumerate(self.inputs):
            self.last_use.update(dict.fromkeys(inputs, position))
        self.last_use.update(dict.fromkeys(block.operands, len(block.nodes)))
        self.position = 0
        # For a result of the block: the memory that it must end up in.
        self.destinations: dict[Value, Stored] = {}
        self._owns = set(owns)
        self._readers: dict[Array, list[Value]] = {}
        for value in self.last_use:
            if value in kernel.tensors:
                self._note_reader(value)

    def __getitem__(self, value: Value) -> Tensor:
        return self.kernel.tensors[value]

    def _note_reader(self, value: Value) -> None:
        if array := self[value].array:
            self._readers.setdefault(array, []).append(value)

    def readers(self, array: Array) -> list[Value]:
        return [x for x in dict.fromkeys(self._readers.get(array, ())) if self[x].array is array]

    def define(self, value: Value, tensor: Tensor) -> None:
        self.kernel.tensors[value] = tensor
        self._note_reader(value)

    def is_small(self, shape: Shape) -> bool:
        return math.prod(shape) <= self.kernel.small

    def new(self, shape: Shape, dtype: Any, varying: bool) -> Stored:
        tensor = Stored.new(self.builder, shape, dtype, varying)
        self._owns.add(tensor.array)
        return tensor

    def settled(self, tensor: Tensor, backed: bool = False) -> Tensor:
        """As Cells, if it is small."""
        small = self.is_small(tensor.shape) and not isinstance(tensor, Cells)
        return Cells.of(tensor, backed) if small else tensor

    def build(
        self, result: Value, varying: bool, entry: Callable[[Index], Element], work: int = 1
    ) -> Tensor:
        """An array whose entries are each computed once."""
        if self.is_small(result.shape):
            return Cells(self.builder, tensors.tabulate(result.shape, entry), result.dtype)
        stored = self.new(result.shape, result.dtype, varying)
        tensors.for_each(self.builder, result.shape, lambda i: stored.put(i, entry(i)), work)
        return stored

    def reusable(self, value: Value, varying: bool) -> bool:
        """Whether the node at hand may overwrite a value. If so, nothing else reads its memory."""
        tensor = self[value]
        if not isinstance(tensor, Stored) or tensor.array not in self._owns:
            return False
        if tensor.varying != varying or self.last_use[value] != self.position:
            return False
        readers = (other for other in self.readers(tensor.array) if other is not value)
        others = [other for other in readers if self.last_use.get(other, -1) >= self.position]
        if any(other.size >= value.size for other in others):
            return False
        for other in others:
            self.define(other, self[other].copy())
        return True

    def take(self, value: Value, varying: bool) -> Stored:
        """Memory that holds the value, for the node at hand to overwrite."""
        tensor = self[value]
        once = self.inputs[self.position].count(value) == 1
        if once and self.reusable(value, varying):
            return tensor  # type: ignore[return-value]
        copy = self.new(value.shape, value.dtype, varying)
        copy.assign(tensor)
        return copy
