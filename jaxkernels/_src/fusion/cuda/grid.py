"""How a kernel's groups are spread over a GPU. A group is a warp's members, and a worker a warp."""

import enum
from typing import NamedTuple

from jaxkernels._src.routing import cuda_fusion as routing

LANES = 32
_MOST_WARPS_IN_BLOCK = 4  # As in csrc/cuda/fused/device/group.h.
_FIRST_WAITER = 16  # As in csrc/cuda/fused/device/lockstep.h.


class Device(NamedTuple):
    capability: int  # Such as 90.
    multiprocessors: int
    resident_blocks: int = 2  # That each holds at once, however many registers they take.


class Voting(enum.Enum):
    ALONE = enum.auto()  # There is no vote, or only one group.
    RESIDENT = enum.auto()  # Each group has its own worker, which waits.
    IN_TURNS = enum.auto()  # A group that must wait is saved, and its worker takes another.


class Grid(NamedTuple):
    members: int
    width: int  # LANES, or 1 if there is no batch.
    groups: int
    voting: Voting
    blocks: int
    warps: int  # In a block.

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


def plan(members: int, width: int, votes: bool, device: Device) -> Grid:
    """With a worker for every group."""
    groups = -(-members // width)
    warps = min(-(-groups // device.multiprocessors), _MOST_WARPS_IN_BLOCK)
    blocks = -(-groups // warps)
    if not votes or groups == 1:
        voting = Voting.ALONE
    elif blocks <= device.multiprocessors * device.resident_blocks:
        voting = Voting.RESIDENT
    else:
        voting = Voting.IN_TURNS
    return Grid(members, width, groups, voting, blocks, warps)


def within_memory(grid: Grid, lane_bytes: int, device: Device) -> Grid:
    """With fewer workers, if each needs a slot of the workspace."""
    if not lane_bytes or grid.voting is not Voting.ALONE:
        return grid
    most = routing.most_workers(lane_bytes * grid.width, device.multiprocessors)
    rounds = -(-grid.groups // most)
    return grid._replace(blocks=-(-grid.groups // (rounds * grid.warps)))
