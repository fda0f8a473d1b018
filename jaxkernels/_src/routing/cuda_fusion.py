"""Whether a fused CUDA kernel beats XLA, and how it is shaped.

Times are estimates in nanoseconds, fitted to `python -m benchmarks.programs` on an H200 with each
size of team. For other GPUs they are scaled by size and float64 rate, which is a guess.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxkernels._src.core import cuda_needs
from jaxkernels._src.routing import fusion
from jaxkernels._src.routing.fusion import Census, Work

TEAMS, LONE_TEAMS = (1, 8, 16, 32), (1, 32)  # A member's threads: with a batch, and without.


class _Cost(NamedTuple):
    launch: float
    entry: float  # In float64.
    instruction: float


# XLA joins most elementwise operations and moves to their neighbours, so these share a launch.
_XLA = {
    "elementwise": _Cost(100, 0.0002, 0.00003),
    "move": _Cost(150, 0.0007, 0),
    "index": _Cost(800, 0.004, 0),
    "reduce": _Cost(1400, 0.005, 0),
    "sort": _Cost(3000, 0, 0.001),
    "product": _Cost(2400, 0.009, 0.00008),
    "routine": _Cost(5000, 0.0023, 0.00045),
    "loop": _Cost(3000, 0.001, 0),
}
_MOST_JOINED_TERMS = 4  # So short a sum is written out like them.
_MEASURED_MULTIPROCESSORS, _SHARED_BYTES = 132, 216 << 10


class _Effort(NamedTuple):
    """What one thread does, or the time for one of each."""

    instructions: float = 0
    shared_entries: float = 0  # That it reads or writes in its team's memory.
    own_entries: float = 0  # Likewise on its stack or in the workspace.
    loops: float = 0
    routine_instructions: float = 0  # Of those that are not unrolled.
    routine_steps: float = 0
    transferred: float = 0


# For a warp in float64: if it runs alone, and for each that a multiprocessor has among many.
_ALONE = _Effort(1.4, 23, 45, 26, 8, 70, 56)
_CROWDED = _Effort(0.15, 3.5, 15, 7, 2.9, 1.9, 13)
_LAUNCH, _VOTE, _SINGLE_PRECISION, _TAKING_TURNS, _RESIDENT_WARPS = 3000, 340, 0.65, 1.25, 8
_HIDDEN_SLOWDOWN = 4  # Of float64 arithmetic, behind a kernel's other instructions.
# The share of these that goes through memory. The rest joins a neighbour's loop.
_STORED = {"elementwise": 0.15, "move": 0.3}
_SLOW_FUNCTION = 16  # Instructions.
_REFLECTOR_INSTRUCTIONS = 100  # For the sums across a team, and the divisions.
# Compiling a kernel takes a second, and the estimates are often out by a factor of two.
_LEAST_SAVING, _LEAST_GAIN, _LEAST_PLAIN_GAIN = 200_000, 1.8, 4


def _slowdown(census: Census) -> float:
    slowdown = cuda_needs.local_gpu().float64_slowdown / _HIDDEN_SLOWDOWN
    return max(slowdown, 1) if census.real_bytes == 8 else 1


def xla_nanoseconds(census: Census) -> float:
    size = _MEASURED_MULTIPROCESSORS / cuda_needs.local_gpu().multiprocessors
    size, slowdown, total = size * census.real_bytes / 8, _slowdown(census), 0.0
    for work in census.work:
        joins = work.is_outer or 1 < work.terms <= _MOST_JOINED_TERMS
        cost = _XLA["elementwise" if joins else work.kind]
        each = cost.entry * work.entries + cost.instruction * work.instructions * slowdown
        total += work.repeats * (cost.launch + size * work.copies * each)
    return total


def _spilled_share(census: Census) -> float:
    """Of a team's arrays, which shared memory cannot hold."""
    gpu = cuda_needs.local_gpu()
    warps = min(-(-census.members // (census.width * gpu.multiprocessors)), FEWEST_WARPS_OF_TEAMS)
    return max(1 - _SHARED_BYTES / warps / max(census.live_bytes * census.width, 1), 0)


def _effort(work: Work, census: Census, small: int, written: int) -> _Effort:
    team = census.team
    kind, entries, instructions = work.kind, max(work.entries, 1), work.instructions
    largest = work.largest_bytes / census.real_bytes if kind in ("product", "routine") else entries
    if kind == "loop":
        return _Effort(loops=1)
    if kind == "routine" and largest <= MOST_ENTRIES_OF_SMALL_ROUTINE:
        return _Effort(4 * instructions + entries)
    if deals_rows(*work.reflectors, census.real_bytes, team):
        steps = _REFLECTOR_INSTRUCTIONS * work.reflectors[1]
        return _Effort(4 * instructions / team + steps, entries / team / 2)
    if kind == "routine":
        order = math.sqrt(largest)
        each = (instructions + entries) / min(team, order)
        return _Effort(routine_instructions=each, routine_steps=order * (team > 1))
    if largest <= small and kind != "index" and (kind != "product" or instructions <= written):
        is_dealt_out = kind == "elementwise" and instructions >= _SLOW_FUNCTION * entries
        return _Effort(instructions / min(team, entries) if is_dealt_out else instructions)
    share, stored = -(-entries // team) / entries if kind != "sort" else 1, _STORED.get(kind, 1)
    touched = share * (stored * entries + instructions / 3 * (kind == "product"))
    if team == 1:
        return _Effort(instructions, own_entries=touched)
    far = touched * _spilled_share(census)
    return _Effort(share * instructions, touched - far, own_entries=far, loops=stored)


def kernel_nanoseconds(census: Census) -> float:
    moved = 2 * census.transferred + census.summed + census.kept_bytes / census.real_bytes
    efforts, expansion = [_Effort(transferred=moved / census.team)], expansions(census)[0]
    efforts += (_effort(work, census, *expansion) for work in census.work)
    effort = np.array([1, *(work.repeats for work in census.work)], float) @ np.array(efforts)
    warps = -(-census.members // census.width) / cuda_needs.local_gpu().multiprocessors
    crowded = _CROWDED._replace(instructions=_CROWDED.instructions * _slowdown(census))
    time = math.hypot(effort @ _ALONE, warps * (effort @ crowded))
    time = time * (1 if census.real_bytes == 8 else _SINGLE_PRECISION) + _VOTE * census.votes
    return _LAUNCH + time * (_TAKING_TURNS if census.votes and warps > _RESIDENT_WARPS else 1)


def why_not_worth_it(census: Census, repeats: float) -> str | None:
    """For a region that runs this many times in a call of the program."""
    xla = xla_nanoseconds(census)
    if xla * repeats < _LEAST_SAVING:
        return "it is too little work to repay compiling"
    ours = kernel_nanoseconds(census)
    lone = sum(work.kind != "move" for work in census.work) <= 1  # Its own kernel is tuned for it.
    plain = all(work.kind in ("elementwise", "move", "reduce") for work in census.work)
    if lone or xla < (_LEAST_PLAIN_GAIN if plain else _LEAST_GAIN) * ours:
        return "XLA is predicted to be about as fast"
    if (xla - ours) * repeats < _LEAST_SAVING:
        return "it is too little work to repay compiling"
    return None


why_node_stays = fusion.why_node_stays

# As for the CPU. Writing out more than a thread's 255 registers hold only takes longer to compile.
EXPANSIONS = ((64, 512), (36, 216), (20, 64), (9, 64), (4, 8), (1, 1))
_MOST_REPEATED_ENTRIES = 9  # Of an array that every thread of a team computes in full.
FEWEST_WARPS_OF_TEAMS = 12  # On a multiprocessor. Arrays leave shared memory to make room for them.

# The driver reserves a stack for each thread that the GPU can hold: 270,336 of them on an H100.
MOST_STACK_BYTES = 2048  # Of a kernel's own arrays.
MOST_ROUTINE_BYTES = 6144  # Of the arrays of one call of a target.
MOST_TEAM_ROUTINE_BYTES = 24 << 10  # Likewise in shared memory, for all of a warp's members.
MOST_ENTRIES_OF_SMALL_ROUTINE = 64  # Each thread of a team runs such a one for itself.
FEWEST_PARKED_BYTES, MOST_PARKED_BYTES = 512, 2048  # See fusion/cuda/parking.py.
PARKED_REUSE = 48  # The lines of code for which a number that is fetched again stays in a register.
# A longer kernel is told that it may have all the registers, since NVRTC would rather spill. But
# teams, and threads that park numbers, gain from more warps, up to the second length.
_MOST_ITEMS_IN_FEW_REGISTERS, _MOST_CROWDED_ITEMS = 1000, 3000


def fewest_blocks(items: int, warps: int, gains_from_warps: bool) -> int | None:
    """That a multiprocessor must have the registers for, if the choice is not left to NVRTC."""
    if items <= _MOST_ITEMS_IN_FEW_REGISTERS:
        return None
    crowded = gains_from_warps and items <= _MOST_CROWDED_ITEMS
    return FEWEST_WARPS_OF_TEAMS // warps if crowded else 1


def most_unrolled_items(items: int, team: int, is_far: bool) -> int:
    """In the body of a loop that NVRTC may unroll, for a kernel of so many `items`.

    That overlaps its loads, which matters most if they are far, in global memory. But a long
    kernel then overflows the instruction cache, and takes much longer to compile.
    """
    return 0 if team > 1 and items > (4000 if is_far else 2000) else 32


def expansions(census: Census) -> Sequence[tuple[int, int]]:
    return [each for each in EXPANSIONS if census.team == 1 or each[0] <= _MOST_REPEATED_ENTRIES]


def most_instructions(operations: int) -> int:
    """NVRTC takes about 0.4 ms for each, and XLA a few milliseconds for an operation."""
    return max(10_000, 8 * operations)


def unrolls(rows: int, columns: int) -> bool:
    """Whether a thread factors such a matrix in its registers, with every loop unrolled."""
    return rows * columns <= 144


def deals_rows(rows: int, columns: int, entry_bytes: int, team: int) -> bool:
    """Whether a team's registers hold such a matrix for QR, each thread with some of its rows."""
    return (
        team > 1
        and 0 < columns <= min(rows, team, 12)
        and -(-rows // team) * columns * entry_bytes <= 384
    )


def most_workers(slot_bytes: int, multiprocessors: int) -> int:
    """Warps that each need this much of the workspace. Fewer than 8 cannot hide any latency."""
    return min(max((1 << 30) // slot_bytes, 8 * multiprocessors), 64 * multiprocessors)
