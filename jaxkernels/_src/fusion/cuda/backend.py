"""The back end for CUDA."""

import concurrent.futures
import dataclasses
import functools
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxkernels._src.core import cuda_needs, registry
from jaxkernels._src.fusion import calls
from jaxkernels._src.fusion.batch import census
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.cuda import encoding, grid, nvrtc, source, storage, targets, toolchain
from jaxkernels._src.fusion.cuda.grid import Device, Voting
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.routing import cuda_fusion
from jaxkernels._src.routing.fusion import Census

MACHINE = ir.Machine(
    0, 64, has_fma=True, has_rounding=True, has_library=True, is_gpu=True, can_lodge=False
)
_MOST_BUFFERS = 4096 // 8 - 3  # A kernel's parameters, less those that the back end adds.


@functools.cache
def _compilers(process: int) -> concurrent.futures.Executor:
    """A program's kernels are compiled side by side. A forked process needs threads of its own."""
    return concurrent.futures.ThreadPoolExecutor(thread_name_prefix="jaxkernels-nvrtc")


@dataclasses.dataclass(frozen=True)
class Cuda:
    device: Device
    build: Callable[[str], tuple[bytes, bytes]]  # From a source to a cubin and PTX.

    machine = MACHINE
    costs = cuda_fusion

    def census(self, member: Member) -> Census:
        counts, ways = census.take(member, 1), []
        counts = dataclasses.replace(counts, live_bytes=census.live_bytes(member.body))
        routines = list(filter(targets.is_routine, member.body.walk()))
        for team in cuda_fusion.TEAMS if member.batch_shape else cuda_fusion.LONE_TEAMS:
            width = grid.LANES // team if member.batch_shape else 1
            if all(targets.fits(call, width, team) for call in routines):
                ways.append(dataclasses.replace(counts, width=width, team=team))
        whole_warp = dataclasses.replace(counts, team=grid.LANES)
        return min(ways, key=cuda_fusion.kernel_nanoseconds, default=whole_warp)

    def why_not_node(self, node: Node) -> str | None:
        return targets.why_unsupported(node)

    def why_not_member(self, member: Member) -> str | None:
        if len(member.inputs) + len(member.outputs) > _MOST_BUFFERS:
            return "it has more inputs and outputs than a CUDA kernel takes"
        return "the batch is too large" if member.count >= 2**31 else None

    def _arrange(self, body: ir.Block, counts: Census) -> tuple[grid.Grid, storage.Storage]:
        votes = any(isinstance(item, ir.Vote) for item in body.walk())
        sizes = (counts.members, counts.width, counts.team)
        room = grid.shared_room(-(-counts.members // counts.width), self.device)
        for device in (self.device, self.device._replace(resident_warps=0)):
            suspends = votes and not device.resident_warps and counts.members > counts.width
            places = storage.allocate(body, counts.width, counts.team, room, suspends)
            shape = grid.plan(*sizes, votes, places.shared_bytes, device)
            if suspends == (shape.voting is Voting.IN_TURNS):
                break
        return grid.within_memory(shape, places.lane_bytes, self.device), places

    def compile(self, kernel: calls.Kernel, counts: Census) -> calls.Call:
        member = kernel.member
        shape, places = self._arrange(kernel.procedures[0].body, counts)
        text = source.render(member, kernel.procedures, shape, places, kernel.gives_up)
        calls.dump(kernel, text, lambda: {".cu": text})

        results = kernel.results(rows=shape.groups)
        cleared = [0] * (len(member.inputs) + len(member.outputs)) + [1] * kernel.gives_up
        for size, zeros in (
            (shape.ballot_bytes + shape.header_bytes, shape.ballot_bytes),
            (shape.workers * shape.width * places.lane_bytes, 0),
        ):
            if size:
                results.append(Value((size,), np.dtype(np.uint8)))
                cleared.append(zeros)
        sizes = kernel.buffer_bytes(results)
        code = _compilers(os.getpid()).submit(self.build, text)

        def config() -> dict[str, Any]:
            capability = self.device.capability
            return encoding.attributes(code.result(), capability, shape.launch, sizes, cleared)

        return calls.Call(kernel, encoding.TARGET, config, results)


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"jaxkernels fuses no programs on CUDA: {reason}.", RuntimeWarning, stacklevel=1)


def _why_no_target() -> str | None:
    library = registry.LIBRARIES["cuda"]
    return None if encoding.TARGET in library.targets else f"the cuda kernels are {library.state}"


def find() -> Cuda | str:
    """The back end for this process's GPUs, or why there is none."""
    if reason := _why_no_target():
        return reason
    try:
        found = toolchain.local()
    except nvrtc.UnavailableError as error:
        _warn_once(str(error))
        return str(error)
    return Cuda(found[0], found[1].compile) if found else "this process has no GPU to compile for"


def for_saving() -> dict[str, Cuda] | str:
    """For GPUs like this process's, if it has any, and then for all."""
    if reason := _why_no_target():
        return reason
    try:
        here, tools = toolchain.portable()
    except nvrtc.UnavailableError as error:
        return str(error)
    like = here or Device(toolchain.OLDEST_CAPABILITY, cuda_needs.local_gpu().multiprocessors)
    major, minor = tools.compiler.version
    # Another GPU may hold fewer blocks at once, so voting groups must take turns there.
    anywhere = {
        f"ptx-{1000 * major + 10 * minor}": Cuda(like._replace(resident_warps=0), tools.compile)
    }
    if not (here and tools.cubin):
        return anywhere
    return {f"sm_{here.capability}-{here.multiprocessors}": Cuda(here, tools.compile), **anywhere}
