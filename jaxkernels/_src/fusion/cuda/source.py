"""A whole kernel as CUDA C++."""

import collections
from collections.abc import Sequence

import numpy as np

from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.cuda import parking, routines
from jaxkernels._src.fusion.cuda.expressions import type_name
from jaxkernels._src.fusion.cuda.grid import LANES, Grid, Voting
from jaxkernels._src.fusion.cuda.resuming import ResumingRenderer
from jaxkernels._src.fusion.cuda.statements import Renderer
from jaxkernels._src.fusion.cuda.storage import Storage
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lowering import tensors
from jaxkernels._src.routing import cuda_fusion as routing

ENTRY = "jaxkernels_fused"


def _function(out: Renderer, procedure: ir.Procedure) -> None:
    result = procedure.body.yields[0]
    parameters = ", ".join(map(out.typed, procedure.parameters))
    with out.braces(f"__noinline__ {type_name(result.dtype)} {procedure.name}({parameters})"):
        out.block(procedure.body)
        out.emit(f"return {out.value(result)};")


def _outline(out: Renderer, uses: Sequence[routines.Use]) -> None:
    """A long routine that is called in several places is compiled once."""
    for opening, count in collections.Counter(use.opening for use in uses if use.is_long).items():
        if count > 1:
            out.outlined[opening] = f"routine{len(out.outlined)}("
            with out.braces(f"__noinline__ void {out.outlined[opening]}auto... arrays)"):
                out.emit(f"{opening}arrays...);")


def _callees_first(procedures: Sequence[ir.Procedure]) -> list[ir.Procedure]:
    """A function is named once those that it calls are."""
    return sorted(procedures, key=lambda procedure: (len(procedure.name), procedure.name))


def _groups(out: Renderer, body: ir.Block) -> None:
    grid, slot_bytes = out.grid, out.storage.lane_bytes * out.grid.width
    slot = "Worker()" if grid.voting is Voting.ALONE else "group"
    if grid.voting is Voting.IN_TURNS:
        opening = f"for (Turns<{grid.groups}> ballots(votes); ballots.Next();)"
    elif grid.workers < grid.groups:
        opening = f"for (u32 group = Worker(); group < {grid.groups}; group += Workers())"
    else:
        lanes = " && Lane() == 0" * (grid.width == grid.team == 1)
        opening = f"if (const u32 group = Worker(); group < {grid.groups}{lanes})"
    if size := out.storage.shared_bytes:
        out.emit(f"u8* const common = CommonMemory<{grid.warps}, {size}>();")
    with out.braces(opening):
        if grid.voting is Voting.IN_TURNS:
            out.emit("const u32 group = ballots.group();", "u32 site = ballots.site();")
        elif grid.voting is Voting.RESIDENT:
            out.emit(f"Ballots<{grid.groups}> ballots(votes);")
        if slot_bytes:
            out.emit(f"u8* const slot = workspace + u64({slot}) * {slot_bytes};")
        with out.braces(""):
            out.block(body)
        if grid.voting is Voting.IN_TURNS:
            out.emit("ballots.Finish();", "suspended:;")
        elif grid.voting is Voting.RESIDENT:
            out.emit("ballots.Report();")


def render(
    member: Member, procedures: Sequence[ir.Procedure], grid: Grid, storage: Storage, gives_up: bool
) -> str:
    """It takes the inputs, the outputs, and those that it needs of a flag, votes and workspace."""
    (kernel, *functions), inputs = procedures, len(member.inputs)
    dtypes = [each.value.dtype for each in (*member.inputs, *member.outputs)]
    settings = (kernel.body, grid, storage, member.batch_shape, len(dtypes) if gives_up else None)
    out, parked = Renderer(*settings), parking.find(kernel.body, grid)
    if grid.voting is Voting.IN_TURNS:
        out = ResumingRenderer(*settings)
    elif parked:
        out = parking.ParkingRenderer(parked, *settings)
    items = list(kernel.body.walk())
    uses = [routines.Use(x, grid.width, grid.team) for x in items if isinstance(x, ir.Routine)]
    _outline(out, uses)
    for procedure in _callees_first(functions):
        _function(out, procedure)

    # The compiler moves accesses through a restricted pointer across a team's barriers.
    written = " __restrict__" * (grid.team == 1)
    types = [type_name(tensors.part_type(x)[0]) for x in dtypes + [np.dtype(bool)] * gives_up]
    parameters = [
        f"const {name}* __restrict__ buffer{i}" if i < inputs else f"{name}*{written} buffer{i}"
        for i, name in enumerate(types)
    ]
    parameters += ["u64* votes"] * bool(grid.ballot_bytes)
    parameters += [f"u8*{written} workspace"] * bool(storage.lane_bytes)
    gains_from_warps = grid.is_crowded and (grid.team > 1 or bool(parked))
    blocks = routing.fewest_blocks(len(items), grid.warps, gains_from_warps)
    bounds = f"{LANES * grid.warps}, {blocks}" if blocks else LANES * grid.warps
    out.emit(f'extern "C" __global__ void __launch_bounds__({bounds}) {ENTRY}(')
    with out.braces(f"{', '.join(parameters)})"):
        _groups(out, kernel.body)

    headers = [f"cuda/fused/device/{name}.h" for name in ("lockstep", "team", "transfer")]
    headers += ["algorithms/core/quick_math.h"]
    headers += sorted({header for use in uses for header in use.headers})
    opening = [f'#include "{header}"' for header in headers]
    opening += ["using namespace jaxkernels;", "using namespace jaxkernels::fused;"]
    return "\n".join([*opening, *out.tables, *out.lines, ""])
