"""Compiles LLVM IR. This is the only module that imports llvmlite."""

import functools
from typing import Any

from llvmlite import binding

from jaxkernels._src.fusion.cpu import linking
from jaxkernels._src.fusion.cpu.isas import Isa
from jaxkernels._src.fusion.cpu.llvm.procedures import ENTRY


@functools.cache
def _target(triple: str) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple)


def _prepare(text: str, isa: Isa) -> tuple[Any, Any]:
    """The lane IR is already simplified, so only LLVM's back end runs."""
    machine = _target(isa.triple).create_target_machine(
        isa.cpu, isa.features, opt=2, reloc="pic", codemodel="small"
    )
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = isa.triple, str(machine.target_data)
    module.verify()  # On invalid IR, the back end would end the process.
    return machine, module


def machine_code(text: str, isa: Isa) -> linking.Image:
    machine, module = _prepare(text, isa)
    return linking.link(machine.emit_object(module), ENTRY)


def assembly(text: str, isa: Isa) -> str:
    machine, module = _prepare(text, isa)
    return machine.emit_assembly(module)
