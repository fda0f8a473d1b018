"""Whether a fused kernel beats XLA, and how it is shaped.

Times are estimates in nanoseconds on one core of a Skylake Xeon. `python -m benchmarks.programs`
checks the choices that they lead to.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple


class Work(NamedTuple):
    """One operation of a member's program."""

    kind: str  # A key of _XLA.
    repeats: float  # By the loops around it.
    entries: int  # That it moves.
    instructions: int
    copies: int  # How many members do it; 1 if it is the same for all.
    largest_bytes: int  # Of its arrays that it goes through, for one lane.
    is_outer: bool = False  # A product with no sum.
    terms: int = 0  # In each result of a reduction.
    reflectors: tuple[int, int] = (0, 0)  # The shape of their matrix, for QR and its relatives.


@dataclasses.dataclass(frozen=True)
class Census:
    members: int
    width: int  # Lanes.
    work: Sequence[Work]
    transferred: int  # Entries that a member reads from or writes to XLA's buffers.
    summed: int  # Entries that it adds to a sum over the batch.
    kept_bytes: int  # What its loops carry or fill.
    votes: float  # How often all groups wait for each other.
    serial: float = 0  # Entries, of all members, for which XLA calls the C library.
    written: int = 0  # The part of `transferred` that is results.
    adapted: Sequence[Work] = ()  # The routines whose arguments must leave the lanes.
    real_bytes: int = 8  # Of its widest kind of float.
    live_bytes: int = 0  # The most that its arrays take at one time, but for `kept_bytes`.
    team: int = 1  # The threads of a GPU that share a member.


class _Cost(NamedTuple):
    launch: float
    entry: float
    instruction: float


_XLA = {
    "elementwise": _Cost(40, 0.1, 0.07),
    "move": _Cost(60, 0.6, 0),
    "index": _Cost(200, 2.5, 0),
    "reduce": _Cost(150, 0.6, 0.1),
    "sort": _Cost(500, 0, 3),
    "product": _Cost(300, 0.5, 0.04),
    "routine": _Cost(600, 0.6, 0.05),
    "loop": _Cost(300, 0.2, 0),
}
_LIBRARY_CALL, _ADAPTED_CALL = 12, 200
# For a whole vector. A gather is done lane by lane.
_INSTRUCTION, _ENTRY, _GATHERED_ENTRY, _ROUTINE = 0.35, 0.3, 0.4, 25
_CALL, _TRANSFERRED_ENTRY, _SUMMED_ENTRY, _VOTE, _VOTE_OF_GROUP = 700, 0.45, 0.5, 1000, 30
_CACHES = ((32 << 10, 1), (1 << 20, 2.5))  # Bytes, and the slowdown of what fits in them.
_MEMORY, _SHARED_CACHE_BYTES = 8, 4 << 20

# Compiling a kernel takes tens of milliseconds, so it must save this much, and by this factor.
_LEAST_SAVING, _LEAST_GAIN = 40_000, 1.3
_LEAST_PLAIN_GAIN = 2.5  # XLA can make one loop of some such regions, and is then much quicker.
# Of a thread's scratch, even under fuse="always".
MOST_SCRATCH_BYTES = 256 << 20


def _xla_share(work: Work) -> float:
    cost = _XLA[work.kind]
    # It joins elementwise operations. The others pass over whole arrays in memory.
    uncached = work.kind != "elementwise" and work.copies * work.largest_bytes > _SHARED_CACHE_BYTES
    each = cost.entry * work.entries * (1 + uncached) + cost.instruction * work.instructions
    return work.repeats * (cost.launch + work.copies * each)


def xla_nanoseconds(census: Census) -> float:
    return _LIBRARY_CALL * census.serial + sum(map(_xla_share, census.work))


def group_nanoseconds(census: Census) -> float:
    width = census.width
    total = width * (_TRANSFERRED_ENTRY * census.transferred + _SUMMED_ENTRY * census.summed)
    if 4 * width * census.transferred > _CACHES[-1][0] // 2:  # They pass through memory twice.
        total *= 3
    elif 4 * census.members * census.transferred > _SHARED_CACHE_BYTES:
        total *= 2
    for kind, repeats, entries, instructions, copies, largest_bytes, *_ in census.work:
        lanes = width if copies > 1 else 1
        slowdown = next((by for size, by in _CACHES if largest_bytes * lanes <= size), _MEMORY)
        each = _INSTRUCTION * instructions + _ROUTINE * (kind == "routine")
        if kind == "index":
            each += _GATHERED_ENTRY * entries * lanes
        elif kind != "loop" and (entries > 64 or kind == "routine"):
            each += _ENTRY * entries * slowdown
        if (
            kind == "product"
            and instructions > 20 * entries
            and 3 * largest_bytes * lanes > _CACHES[-1][0]
        ):
            each *= _CACHES[-1][1]  # Its three matrices are read again for each row of tiles.
        total += repeats * each
    for work in census.adapted:
        total += work.repeats * (_ADAPTED_CALL + width * _TRANSFERRED_ENTRY * work.entries)
    return total


def kernel_nanoseconds(census: Census) -> float:
    groups = -(-census.members // census.width)
    waiting = census.votes * (_VOTE + groups * _VOTE_OF_GROUP)
    return _CALL + waiting + groups * group_nanoseconds(census)


def vectors_in_a_group(census: Census) -> int:
    """Two, where a short kernel would mostly wait for the chains within `exp` and its like,
    or from one scalar to the next."""
    chains = total = 0.0
    for work in census.work:
        if work.kind == "routine":
            return 1
        total += work.repeats * work.instructions
        chained = work.instructions >= 10 * work.entries or work.entries <= 2
        if work.kind == "elementwise" and chained:
            chains += work.repeats * work.instructions
    fits = len(census.work) < 1000 and census.kept_bytes * census.width < 1 << 17
    return 2 if fits and chains > 0.2 * total and census.members >= 16 * census.width > 16 else 1


def why_not_worth_it(census: Census, repeats: float) -> str | None:
    """For a region that runs this many times in a call of the program."""
    xla, ours = xla_nanoseconds(census), kernel_nanoseconds(census)
    lone = sum(work.kind != "move" for work in census.work) <= 1  # Its own kernel is tuned for it.
    plain = all(work.kind in ("elementwise", "move", "reduce") for work in census.work)
    # XLA joins a gather to its user, where a kernel would write all of it out.
    gathers = (work for work in census.work if work.kind == "index" and work.repeats == 1)
    lone |= max(map(_xla_share, gathers), default=0) > 0.95 * xla
    # XLA would make results that are far larger than the inputs within their users.
    loops = any(work.kind == "loop" for work in census.work)
    plain |= census.written > 0.9 * census.transferred and not loops
    if lone or xla < (_LEAST_PLAIN_GAIN if plain else _LEAST_GAIN) * ours:
        return "XLA is predicted to be about as fast"
    if (xla - ours) * repeats < _LEAST_SAVING:
        return "it is too little work to repay compiling"
    return None


def why_node_stays(kind: str, moved: int, operand: int, reads_memory: bool) -> str | None:
    """For one operation outside any fused loop. The counts are entries of one member.

    Args:
      kind: as in Work, or `shared` if all members would repeat it, or `sum` for a scatter of all
        members into one array.
      moved: what it produces, or what it updates.
      operand: the array that it takes entries from, or its largest matrix.
      reads_memory: whether that array would have to be brought into the kernel.
    """
    if kind in ("move", "index") and reads_memory and operand > max(256, 4 * moved):
        return "XLA touches only the part of the array that it needs"
    if kind in ("product", "routine") and operand > (48 * 48 if kind == "routine" else 128 * 128):
        return "its matrices are too large to gain from fusing"
    if kind in ("shared", "sum") and operand > (4096 if kind == "shared" else 256):
        return "each group of members would repeat it"
    return None


# Arrays up to the first number of entries become scalars, and products up to the second number of
# multiplications are written out. The first pair whose code is short enough is used.
EXPANSIONS = ((20, 64), (9, 27), (4, 8), (1, 1))
MOST_ROW_LANES = 8  # Of a vector that holds entries of one array. Small rows would not fill more.


def expansions(census: Census) -> Sequence[tuple[int, int]]:
    return ((64, 256), *EXPANSIONS) if census.members == 1 else EXPANSIONS


def most_instructions(operations: int) -> int:
    """LLVM takes about 0.1 ms for each, and XLA a few milliseconds for an operation."""
    return max(16_000, 8 * operations)


def most_chunks(groups: int) -> int:
    """Of a sum over the batch. Errors grow within a chunk, and XLA adds the chunks in a tree."""
    return min(groups, max(256, int(groups**0.75)))
