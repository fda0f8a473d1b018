"""What `explain` says about fusion."""

import re
import sysconfig
from typing import NamedTuple

from jaxkernels._src.fusion.batch import operations
from jaxkernels._src.fusion.graph.nodes import Node


class Stop(NamedTuple):
    """An operation that ended or prevented a region."""

    operation: str
    source: str  # File and line, or "".
    reason: str

    def __str__(self) -> str:
        return f"{self.operation}{self.source and ' at '}{self.source}: {self.reason}"


class Region(NamedTuple):
    """A part of the program that is one kernel, unless `reason` says why it is left to XLA."""

    batch: tuple[int, ...]  # Empty if there is one member.
    operations: int
    loops: int
    lockstep: bool  # Whether the members wait for each other within a loop.
    source: str
    reason: str | None
    ended_by: tuple[Stop, ...]

    def __str__(self) -> str:
        batch = f"batch {' x '.join(map(str, self.batch))}" if self.batch else "no batch"
        loops = f"{self.loops} loop{'s' * (self.loops != 1)}{' in lockstep' * self.lockstep}"
        size = f"{self.operations} operation{'s' * (self.operations != 1)}"
        line = f"{batch}, {size}, {loops}{self.source and ', from '}{self.source}"
        line = f"not fused: {line}: {self.reason}" if self.reason else f"fused: {line}"
        return "\n".join([line, *(f"  ended by {stop}" for stop in self.ended_by)])


class Report(NamedTuple):
    regions: tuple[Region, ...] = ()
    stops: tuple[Stop, ...] = ()  # What kept a loop, or the whole program, with XLA.


_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib")})


def source_of(node: Node) -> str:
    """The innermost line that is the user's own, or else the innermost line."""
    lines = [
        (re.sub(rb"\\(\w\w)", lambda m: bytes.fromhex(m[1].decode()), path.encode()).decode(), line)
        for op in node.origin
        for path, line in re.findall(r'"([^"]+)":(\d+):\d+', str(op.location))
    ]
    own = (each for each in lines if not each[0].startswith(_INSTALLED) and "_src" not in each[0])
    return ":".join(next(own, lines[0] if lines else ()))


def stop(node: Node, reason: str) -> Stop:
    return Stop(operations.name_of(node), source_of(node), reason)
