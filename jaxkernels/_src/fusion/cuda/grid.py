"""How a kernel's groups are spread over a GPU. A group is a warp's members, and a worker a warp.

Each member has one of the warp's threads, or a team of them.
"""

import enum
from typing import NamedTuple

from jaxkernels._src.routing import cuda_fusion as routing

LANES = 32
_MOST_WARPS_IN_BLOCK = 4  # As in csrc/cuda/fused/device/group.h.
_FIRST_WAITER = 16  # As in csrc/cuda/fused/device/lockstep.h.
MOST_SHARED_BYTES = 48 << 10  # That a kernel may declare, on every GPU.
_SHARED_OVERHEAD = 1 << 10  # What the driver takes for each block.


class Device(NamedTuple):
    capability: int  # Such as 90.
    multiprocessors: int
    shared_bytes: int = 64 << 10  # Of each.
    resident_warps: int = 8  # That each holds at once, however many registers they take.


class Voting(enum.Enum):
    ALONE = enum.auto()  # There is no vote, or only one group.
    RESIDENT = enum.auto()  # Each group has its own worker, which waits.
    IN_TURNS = enum.auto()  # A group that must wait is saved, and its worker takes another.


class Grid(NamedTuple):
    members: int
    width: int  # The members in a group.
    team: int  # The threads of each. They fill the warp, unless there is no batch.
    groups: int
    voting: Voting
    blocks: int
    warps: int  # In a block.
    is_crowded: bool  # Whether more warps on a multiprocessor would all have work.

    @property
    def workers(self) -> int:
        return min(self.blocks * self.warps, self.groups)

    @property
    def launch(self) -> tuple[int, int, int]:
        """The blocks, their threads, and how many blocks must be on the GPU at once."""
        fewest = {Voting.ALONE: 0, Voting.RESIDENT: self.blocks, Voting.IN_TURNS: 1}
        return self.blocks, LANES * self.warps, fewest[self.voting]

    @property
    def ballot_bytes(self) -> int:
        return 0 if self.voting is Voting.ALONE else 8 * (_FIRST_WAITER + self.groups)

    @property
    def header_bytes(self) -> int:
        """What follows the ballots, to say where each group is suspended."""
        return 8 * LANES * self.groups if self.voting is Voting.IN_TURNS else 0


def shared_room(groups: int, device: Device) -> int:
    """The bytes of shared memory that a warp may have, and still leave room for enough others."""
    warps = min(-(-groups // device.multiprocessors), routing.FEWEST_WARPS_OF_TEAMS)
    return min(device.shared_bytes // warps - _SHARED_OVERHEAD, MOST_SHARED_BYTES)


def plan(members: int, width: int, team: int, votes: bool, shared: int, device: Device) -> Grid:
    """With a worker for every group, which takes `shared` bytes of shared memory."""
    groups, fitting = -(-members // width), MOST_SHARED_BYTES // max(shared, 1)
    warps = min(-(-groups // device.multiprocessors), fitting, _MOST_WARPS_IN_BLOCK)
    blocks = -(-groups // warps)
    held = device.shared_bytes // (warps * shared + _SHARED_OVERHEAD)
    if not votes or groups == 1:
        voting = Voting.ALONE
    elif blocks <= device.multiprocessors * min(device.resident_warps // warps, held):
        voting = Voting.RESIDENT
    else:
        voting = Voting.IN_TURNS
    crowded = groups > routing.FEWEST_WARPS_OF_TEAMS * device.multiprocessors
    return Grid(members, width, team, groups, voting, blocks, warps, crowded)


def within_memory(grid: Grid, lane_bytes: int, device: Device) -> Grid:
    """With fewer workers, if each needs a slot of the workspace."""
    if not lane_bytes or grid.voting is not Voting.ALONE:
        return grid
    most = routing.most_workers(lane_bytes * grid.width, device.multiprocessors)
    rounds = -(-grid.groups // most)
    return grid._replace(blocks=-(-grid.groups // (rounds * grid.warps)))
