"""Follows dimensions through a block to find the axes that could be its batch.

An axis lies in an array at a *stride*, counted in entries of the flattened array. So it may be a
whole dimension, or part of one that a reshape has merged.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from jaxkernels._src.fusion.batch import dimensions, operations
from jaxkernels._src.fusion.graph import counting, simplify
from jaxkernels._src.fusion.graph.nodes import Block, Node, Use, Value, used

Port = Value | Use


@dataclasses.dataclass(eq=False)
class Axis:
    """Where a value and its use disagree on the stride, the value must pass through memory."""

    extent: int
    strides: dict[Port, int] = dataclasses.field(default_factory=dict)
    eliminated_by: set[Node] = dataclasses.field(default_factory=set)
    # The nodes, and the slots of loops and branches, that it passes through.
    joints: set[Any] = dataclasses.field(default_factory=set)
    weight: float = 0  # How much data it covers.

    def agrees(self, use: Use) -> bool:
        return self.strides.get(use) == self.strides.get(used(use))

    def touches(self, node: Node) -> bool:
        if node.op in operations.CONTROL:
            return any((node, index) in self.joints for index in range(len(node.results)))
        return node in self.joints

    def absorb(self, other: "Axis") -> None:
        self.strides.update(other.strides)
        self.eliminated_by |= other.eliminated_by
        self.joints |= other.joints
        self.weight += other.weight


def locate(shape: Sequence[int], stride: int, extent: int) -> tuple[int, int] | None:
    """The dimension that holds an axis, and the axis's stride within it."""
    inner = 1
    for dim in reversed(range(len(shape))):
        if stride < inner * shape[dim]:
            within, rest = divmod(stride, inner)
            return None if rest or shape[dim] % (within * extent) else (dim, within)
        inner *= shape[dim]
    return None


def _value(port: Port) -> Value:
    return port if isinstance(port, Value) else used(port)


def trips(loop: Node) -> int:
    """A guess, unless it counts."""
    counted = counting.counter(loop)
    return counted[1] if counted else 16


class _Search:
    def __init__(self, block: Block) -> None:
        self._users = simplify.users(block)
        self._joint: dict[Port, Any] = {}
        self._ports: dict[Any, list[Port]] = {}
        self._repeats: dict[Any, float] = {}
        self._factors = functools.cache(dimensions.factors)
        self._seen: set[tuple[Port, int, int]] = set()
        self._index(block, 1)

    def _index(self, block: Block, repeats: float) -> None:
        for node in block.nodes:
            if operations.why_unsupported(node):
                continue
            joints: dict[Any, list[Port]] = {}
            if node.op in operations.CONTROL:
                for index in range(len(node.results)):
                    uses, values = simplify.slot(node, index)
                    joints[node, index] = [*uses, *values]
                for inner in node.blocks:
                    self._index(inner, repeats * (trips(node) if node.op == "while" else 1))
            else:
                joints[node] = [*((node, i) for i in range(len(node.operands))), *node.results]
            for joint, ports in joints.items():
                self._ports[joint], self._repeats[joint] = ports, repeats
                self._joint.update(dict.fromkeys(ports, joint))

    def _through(
        self, joint: Any, port: Port, stride: int, extent: int
    ) -> tuple[dict[Port, int], bool] | None:
        """The strides at all the joint's ports, and whether it eliminates the axis."""
        ports = self._ports[joint]
        if not isinstance(joint, Node) or joint.op == "reshape":
            fits = all(locate(_value(each).shape, stride, extent) for each in ports)
            return (dict.fromkeys(ports, stride), False) if fits else None
        dim, within = locate(_value(port).shape, stride, extent)  # type: ignore[misc]
        position = ports.index(port)
        factor = next((each for each in self._factors(joint) if each.dims[position] == dim), None)
        if factor is None:
            return None
        strides = {
            each: within * math.prod(_value(each).shape[dim + 1 :])
            for each, dim in zip(ports, factor.dims, strict=True)
            if dim is not None and _value(each).size
        }
        return strides, factor.eliminates

    def _flood(self, start: Port, stride: int, extent: int) -> Axis:
        axis = Axis(extent)
        # Going back first lets an array be broadcast along the batch before it is taken for one.
        backward, forward = [(start, stride)], collections.deque[tuple[Port, int]]()
        while backward or forward:
            port, stride = backward.pop() if backward else forward.popleft()
            joint = self._joint.get(port)
            if joint is None or joint in axis.joints or (port, stride, extent) in self._seen:
                continue
            passed = self._through(joint, port, stride, extent)
            if passed is None:
                continue
            axis.joints.add(joint)
            axis.strides.update(passed[0])
            if passed[1]:
                axis.eliminated_by.add(joint)
            for port, stride in passed[0].items():
                self._seen.add((port, stride, extent))
                if isinstance(port, Value):
                    forward.extend((use, stride) for use in self._users[port])
                else:
                    backward.append((used(port), stride))
            axis.weight += self._repeats[joint] * min(_value(each).size for each in passed[0])
        return axis

    def floods(self, block: Block) -> list[Axis]:
        found = []
        for node in block.nodes:
            if node.op in operations.LIGHT:
                continue
            starts: list[Port] = [*node.results, *node.outside_uses()]
            for port in starts:
                shape = _value(port).shape
                for dim, extent in enumerate(shape):
                    stride = math.prod(shape[dim + 1 :])
                    if extent > 1 and 0 not in shape and (port, stride, extent) not in self._seen:
                        found.append(self._flood(port, stride, extent))
        return [axis for axis in found if axis.joints]


def find(block: Block) -> list[Axis]:
    """The candidates, best first. Parts of a program that never meet share an axis if they can."""

    def ranked(axes: list[Axis]) -> list[Axis]:
        return sorted(axes, key=lambda axis: (-axis.weight, -axis.extent))

    floods = ranked(_Search(block).floods(block))
    by_extent: dict[int, list[Axis]] = collections.defaultdict(list)
    for flood in floods:
        peers = by_extent[flood.extent]
        home = next((axis for axis in peers if axis.joints.isdisjoint(flood.joints)), None)
        if home is None:
            peers.append(home := Axis(flood.extent))
        home.absorb(flood)
    axes = [axis for peers in by_extent.values() for axis in peers]
    # Another dimension may have the batch's extent by chance.
    if floods and len(floods[0].joints) < len(by_extent[floods[0].extent][0].joints):
        axes.append(floods[0])
    return ranked(axes)
