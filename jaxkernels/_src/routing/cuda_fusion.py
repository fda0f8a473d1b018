"""Whether a fused CUDA kernel, with a member in each thread, beats XLA, and how it is shaped.

Times are estimates in nanoseconds on an H200. `python -m benchmarks.programs --fuse-on-cuda` checks
the choices that they lead to.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jaxkernels._src.routing import fusion
from jaxkernels._src.routing.fusion import Census, Work


class _Cost(NamedTuple):
    launch: float
    entry: float
    instruction: float

    def of(self, entries: float, instructions: float) -> float:
        return self.entry * entries + self.instruction * instructions


# XLA joins most elementwise operations and moves to their neighbours, so these share a launch.
_XLA = {
    "elementwise": _Cost(150, 0.0004, 0.00004),
    "move": _Cost(150, 0.0004, 0),
    "index": _Cost(1000, 0.004, 0),
    "reduce": _Cost(1000, 0.003, 0),
    "sort": _Cost(3000, 0, 0.001),
    "product": _Cost(1500, 0.003, 0.0001),
    "routine": _Cost(3000, 0.004, 0.0005),
    "loop": _Cost(3000, 0.001, 0),
}
# For a warp, with its entries in memory: if it runs alone, and if such warps fill the GPU.
_ALONE, _CROWDED = _Cost(3000, 12, 3), _Cost(0, 0.1, 0.003)
_VOTE = 1000
_REGISTER_BYTES = 800  # Of an array that a thread can hold.
# Compiling a kernel takes a second, and the estimates are often out by a factor of two.
_LEAST_SAVING, _LEAST_GAIN, _LEAST_PLAIN_GAIN = 200_000, 2, 4


def xla_nanoseconds(census: Census) -> float:
    return sum(
        work.repeats * (cost.launch + work.copies * cost.of(work.entries, work.instructions))
        for work in census.work
        for cost in [_XLA[work.kind]]
    )


def _entries_in_memory(work: Work) -> float:
    if work.kind == "loop" or (work.kind != "index" and work.largest_bytes <= _REGISTER_BYTES):
        return 0
    return work.entries + work.instructions * (work.kind == "routine")


def kernel_nanoseconds(census: Census) -> float:
    instructions = sum(work.repeats * work.instructions for work in census.work)
    entries = sum(work.repeats * _entries_in_memory(work) for work in census.work)
    entries += 2 * census.transferred + census.summed + census.kept_bytes / 8
    groups = -(-census.members // census.width)
    running = max(_ALONE.of(entries, instructions), groups * _CROWDED.of(entries, instructions))
    return _ALONE.launch + _VOTE * census.votes + running


def why_not_worth_it(census: Census, repeats: float) -> str | None:
    """For a region that runs this many times in a call of the program."""
    xla, ours = xla_nanoseconds(census), kernel_nanoseconds(census)
    lone = sum(work.kind != "move" for work in census.work) <= 1  # Its own kernel is tuned for it.
    plain = all(work.kind in ("elementwise", "move", "reduce") for work in census.work)
    if lone or xla < (_LEAST_PLAIN_GAIN if plain else _LEAST_GAIN) * ours:
        return "XLA is predicted to be about as fast"
    if (xla - ours) * repeats < _LEAST_SAVING:
        return "it is too little work to repay compiling"
    return None


why_node_stays = fusion.why_node_stays

# As for the CPU. Writing out more than a thread's 255 registers hold only takes longer to compile.
EXPANSIONS = ((64, 512), (36, 216), (20, 64), (9, 27), (4, 8), (1, 1))
_MOST_REPEATED_ENTRIES = 9  # Of an array that every thread of a team computes in full.
TEAMS, LONE_TEAMS = (1, 4, 8, 16, 32), (1, 32)  # With a batch, and without.
FEWEST_WARPS_OF_TEAMS = 12  # On a multiprocessor. Arrays leave shared memory to make room for them.

# The driver reserves a stack for each thread that the GPU can hold: 270,336 of them on an H100.
MOST_STACK_BYTES = 2048  # Of a kernel's own arrays.
MOST_ROUTINE_BYTES = 6144  # Of the arrays of one call of a target.
MOST_TEAM_ROUTINE_BYTES = 24 << 10  # Likewise in shared memory, for all of a warp's members.
WARPS = 0
MOST_HELD_BYTES = 1 << 30  # Of operands that members share, in a thread's registers.
MOST_ENTRIES_OF_SMALL_ROUTINE = 64  # Each thread of a team runs such a one for itself.
MOST_UNROLLED_ITEMS = 32  # In the body of a loop that NVRTC may unroll, which overlaps its loads.
# A longer kernel is told that it may have all the registers. NVRTC would rather spill.
MOST_ITEMS_IN_FEW_REGISTERS = 1000


def expansions(census: Census) -> Sequence[tuple[int, int]]:
    return [each for each in EXPANSIONS if census.team == 1 or each[0] <= _MOST_REPEATED_ENTRIES]


def most_instructions(operations: int) -> int:
    """NVRTC takes about 0.4 ms for each, and XLA a few milliseconds for an operation."""
    return max(10_000, 8 * operations)


def unrolls(rows: int, columns: int) -> bool:
    """Whether a thread factors such a matrix in its registers, with every loop unrolled."""
    return rows * columns <= 144


def most_workers(slot_bytes: int, multiprocessors: int) -> int:
    """Warps that each need this much of the workspace. Fewer than 8 cannot hide any latency."""
    return min(max((1 << 30) // slot_bytes, 8 * multiprocessors), 64 * multiprocessors)
