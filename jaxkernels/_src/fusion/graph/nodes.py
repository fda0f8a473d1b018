"""The graph. It has StableHLO's operations and attributes, and no calls."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# Stands for a type that kernels cannot hold, such as a token or bfloat16.
OPAQUE = np.dtype(object)


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    shape: tuple[int, ...]
    dtype: np.dtype
    type: Any = None  # MLIR's, if it was read from a module.
    node: Node | None = None  # None for a block's parameter.
    known: Any = None  # The number that fills it, if there is one and it is known.
    # In a member's graph: how many such arrays the whole batch has, and whether they differ.
    copies: int = 1
    varying: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def twin(self) -> Value:
        return Value(self.shape, self.dtype, self.type, None, self.known, self.copies, self.varying)


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    op: str  # Without the dialect, if that is StableHLO or CHLO.
    operands: list[Value]
    results: list[Value]
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    blocks: list[Block] = dataclasses.field(default_factory=list)
    # The MLIR operation that it was read from, then the calls that led there, innermost first.
    origin: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        for result in self.results:
            result.node = self

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def result(self) -> Value:
        return self.results[0]

    def walk(self) -> Iterator[Node]:
        """Itself, and every node within."""
        yield self
        for block in self.blocks:
            yield from block.walk()

    def uses(self) -> Iterator[Use]:
        """Its operands, and every use of a value within it."""
        for index in range(len(self.operands)):
            yield self, index
        for block in self.blocks:
            yield from block.uses()

    def outside_uses(self) -> list[Use]:
        """Those of values that are defined outside it."""
        if not self.blocks:
            return list(self.uses())
        inside: set[Value] = set()
        for node in self.walk():
            inside.update(node.results, *(block.parameters for block in node.blocks))
        return [use for use in self.uses() if used(use) not in inside]

    def inputs(self) -> list[Value]:
        return [used(use) for use in self.outside_uses()] if self.blocks else self.operands


@dataclasses.dataclass(eq=False, slots=True)
class Block:
    """Its nodes may use the values of enclosing blocks."""

    parameters: list[Value]
    nodes: list[Node]
    operands: list[Value]  # What it returns.
    terminator: Any = None  # The MLIR operation that returned them.

    def walk(self) -> Iterator[Node]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()

    def uses(self) -> Iterator[Use]:
        for node in self.nodes:
            yield from node.uses()
        for index in range(len(self.operands)):
            yield self, index


# One of the operands of a node or a block.
Use = tuple[Node | Block, int]


def used(use: Use) -> Value:
    return use[0].operands[use[1]]


def substitute(block: Block, replacements: dict[Value, Value]) -> None:
    if replacements:
        for owner, index in block.uses():
            while owner.operands[index] in replacements:
                owner.operands[index] = replacements[owner.operands[index]]


Expand = Callable[[Node, list[Value], list[Node]], list[Value] | None]


def splice(
    block: Block,
    arguments: list[Value],
    into: list[Node],
    expand: Expand | None = None,
    callers: tuple[Any, ...] = (),
    copies: dict[Value, Value] | None = None,
) -> list[Value]:
    """Appends a copy of a block's nodes, and returns its results.

    `expand(node, operands, into)` may append something else for a node, and return its results.
    """
    copies = {} if copies is None else copies
    copies.update(zip(block.parameters, arguments, strict=True))
    for node in block.nodes:
        operands = [copies.get(value, value) for value in node.operands]
        results = [value.twin() for value in node.results]
        copy = Node(node.op, operands, results, node.attributes, [], node.origin + callers)
        for inner in node.blocks:
            twin = Block([value.twin() for value in inner.parameters], [], [], inner.terminator)
            twin.operands = splice(inner, twin.parameters, twin.nodes, expand, callers, copies)
            copy.blocks.append(twin)
        if expand and (expanded := expand(copy, operands, into)) is not None:
            results = expanded
        else:
            into.append(copy)
        copies.update(zip(node.results, results, strict=True))
    return [copies.get(value, value) for value in block.operands]
