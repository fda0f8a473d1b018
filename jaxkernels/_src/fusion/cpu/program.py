"""What the code generator hands to the Host target."""

import dataclasses
from typing import NamedTuple

from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.memory import Memory


class Frame(NamedTuple):
    """The byte offsets of what a kernel finds behind its one argument."""

    scratch: int = 0  # The thread's memory, aligned to 64 bytes.
    state: int = 8  # The group's memory, likewise. Its first 8 bytes start as 0.
    buffers: int = 16  # Pointers to the call's operands, then to its results.
    steps: int = 24  # Pointers to steps. Each starts with its function, of the step and the frame.
    first: int = 32  # The number of the member in lane 0.
    outcome: int = 40  # Of the vote at which the kernel last returned: 0 or 1, in 8 bytes.


FRAME = Frame()

# What a kernel returns. After a vote it is called again, once the outcome is known.
FINISHED, GAVE_UP, VOTES_NO, VOTES_YES = range(4)


@dataclasses.dataclass(frozen=True)
class Program:
    isa: str  # As JAXKERNELS_ISA names them.
    width: int  # Lanes in a group: a power of two.
    batch_shape: tuple[int, ...]  # Members are numbered in row-major order.
    chunks: int  # Runs of consecutive groups. A buffer that is summed into has a row for each.
    nanoseconds: float  # A rough time for one group; with votes, from one vote to the next.
    buffer_bytes: tuple[int, ...]  # Operands, then results.
    gave_up: int | None  # The buffer, one bool, that says whether any group gave up.
    states: int | None  # The buffer for the groups' states, of `states_bytes`, if there are votes.
    memory: Memory
    steps: tuple[ir.Transfer | ir.Routine, ...]


def states_bytes(groups: int, memory: Memory) -> int:
    """With room to align the first."""
    return groups * memory.state_bytes + memory.lodger_bytes + 64
