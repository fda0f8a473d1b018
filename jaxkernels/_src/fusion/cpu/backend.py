"""The back end for the CPU."""

import dataclasses

import numpy as np

from jaxkernels._src.fusion import cache, calls
from jaxkernels._src.fusion.batch import census
from jaxkernels._src.fusion.batch.member import Member
from jaxkernels._src.fusion.cpu import encoding, isas, program
from jaxkernels._src.fusion.cpu.linking import Image
from jaxkernels._src.fusion.cpu.llvm.procedures import render
from jaxkernels._src.fusion.graph.nodes import Node, Value
from jaxkernels._src.fusion.lanes import ir, memory
from jaxkernels._src.routing import fusion as routing

_NO_CODE = "no code is generated for this processor"


def _stages(text: str, isa: isas.Isa) -> dict[str, str]:
    from jaxkernels._src.fusion.cpu import compiler

    return {".ll": text, ".s": compiler.assembly(text, isa)}


def _machine_code(text: str, isa: isas.Isa) -> Image:
    def make() -> bytes:
        from jaxkernels._src.fusion.cpu import compiler  # It takes a while to import LLVM.

        image = compiler.machine_code(text, isa)
        return image.entry.to_bytes(8, "little") + image.code

    contents = cache.made_once(cache.key_of(isa.triple, isa.cpu, isa.features, text), make)
    return Image(contents[8:], int.from_bytes(contents[:8], "little"))


@dataclasses.dataclass(frozen=True)
class Cpu:
    isa: isas.Isa

    costs = routing

    @property
    def machine(self) -> ir.Machine:
        return self.isa.machine

    def census(self, member: Member) -> routing.Census:
        return census.take(member, census.lanes(member, self.machine.vector_bytes))

    def why_not_node(self, node: Node) -> str | None:
        return None

    def why_not_member(self, member: Member) -> str | None:
        return None

    def compile(self, kernel: calls.Kernel, counts: routing.Census) -> calls.Call:
        member, width = kernel.member, counts.width * routing.vectors_in_a_group(counts)
        counts, groups = dataclasses.replace(counts, width=width), -(-member.count // width)
        places = memory.allocate(kernel.procedures[0], width)
        lanes = width * census.row_lanes(member, self.machine.vector_bytes)
        text, steps = render(kernel.procedures, lanes, member.count, places, self.isa.has_gathers)
        calls.dump(kernel, text, lambda: _stages(text, self.isa))

        summing = any(output.partial for output in member.outputs) and not places.state_bytes
        chunks = routing.most_chunks(groups) if summing else groups
        results = kernel.results(rows=chunks)
        following = len(member.inputs) + len(results)
        if places.state_bytes:
            results.append(Value((program.states_bytes(groups, places),), np.dtype(np.uint8)))
        described = program.Program(
            self.isa.name,
            width,
            member.batch_shape,
            chunks,
            routing.group_nanoseconds(counts) / max(counts.votes, 1),
            kernel.buffer_bytes(results),
            following - 1 if kernel.gives_up else None,
            following if places.state_bytes else None,
            places,
            tuple(steps),
        )
        config = encoding.attributes(described, *_machine_code(text, self.isa))
        notes = {"scratch_bytes": str(places.scratch_bytes)}
        return calls.Call(kernel, encoding.TARGET, lambda: config, results, notes)


def find() -> Cpu | str:
    """The back end for this processor, or why there is none."""
    isa = isas.find(encoding.active_isa())
    return Cpu(isa) if isa else _NO_CODE


def for_saving() -> dict[str, Cpu] | str:
    """One for each instruction set that a processor of this architecture may have as its best."""
    vectors = [isa for isa in reversed(isas.every()) if isa.machine.vector_bytes]
    return {f"{encoding.architecture()}-{isa.name}": Cpu(isa) for isa in vectors} or _NO_CODE
