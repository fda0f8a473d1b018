"""A module that holds a program several times: fused for each kind of machine, and unfused.

Its main function calls one of them, as the header says. csrc/registry/fused_module.h reads and
edits the header, and docs/targets.md gives the format.
"""

import ctypes
import enum
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.interpreters import mlir
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from jaxkernels._src.core import modules, registry
from jaxkernels._src.export import runnable
from jaxkernels._src.export.program import parse

VERSION = 1
CODE_TARGETS = frozenset({"jaxkernels_fused", "jaxkernels_fused_cuda"})
_MARKS = b"".join(b"\x89jaxkernels\r\n\x1a\xc0" + last for last in (b"\xf1", b"\xf2"))
_CHECKSUM_AT, _CHOICE_AT = 36, 40
_CHOSEN_WHILE_RUNNING = -1


class Prepared(enum.IntEnum):
    """A `jaxkernels_program`."""

    REFUSED = -1
    PLAIN = 0
    FUSED = 1
    UNFUSED = 2


def _header(names: list[str], choice: int) -> np.ndarray:
    listed = "".join(f"{name} " for name in names).encode()
    words = struct.pack("<IIiI", VERSION, 0, choice, len(listed))
    return np.frombuffer(_MARKS + words + listed + bytes(-len(listed) % 4), "<i4")


def _index(names: list[str], platform: str) -> Any:
    """XLA folds it, and drops the other programs, unless the choice is made while running."""
    # Waiting for a GPU to choose would take longer than many programs do.
    default = _CHOSEN_WHILE_RUNNING if platform == "cpu" else len(names) - 1
    header = mlir.ir_constant(_header(names, default))
    unsettled = mlir.ir_constant(np.int32(_CHOSEN_WHILE_RUNNING))
    word = _CHOICE_AT // 4
    choice = stablehlo.reshape(unsettled.type, stablehlo.slice(header, [word], [word + 1], [1]))
    if platform != "cpu":
        return choice
    asked = stablehlo.CustomCallOp(
        [unsettled.type],
        [header],
        "jaxkernels_fused_choice",
        api_version=mlir.ir_attribute(np.int32(4)),
    )
    settled = stablehlo.compare(choice, unsettled, stablehlo.ComparisonDirectionAttr.get("NE"))
    return stablehlo.select(settled, choice, asked.result)


def write(fused: Mapping[str, bytes], unfused: bytes, platform: str) -> bytes:
    """From static modules with one signature. `fused` has the best first."""
    module, programs = ir.Module.create(), [*fused.values(), unfused]
    functions = {}
    for number, program in enumerate(dict.fromkeys(programs)):
        signature = modules.main_function(parsed := parse(program)).type
        functions[program] = mlir.merge_mlir_modules(module, f"program_{number}", parsed)
    with ir.InsertionPoint.at_block_begin(module.body):
        main = func.FuncOp("main", signature)
    with ir.InsertionPoint(main.add_entry_block()):
        case = stablehlo.CaseOp(signature.results, _index(list(fused), platform), len(programs))
        for region, program in zip(case.regions, programs, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                call = func.CallOp(signature.results, functions[program], list(main.arguments))
                stablehlo.ReturnOp(call.results)
        func.ReturnOp(case.results)

    data = bytearray(runnable.serialize(module))
    if data.count(_MARKS) != 1:
        raise ValueError("a constant of the program holds a fused module, so it cannot be fused")
    at = data.index(_MARKS) + _CHECKSUM_AT
    struct.pack_into("<I", data, at, zlib.crc32(data[at + 4 :], zlib.crc32(data[:at])))
    return bytes(data)


def prepare(data: bytes, platform: str | None) -> tuple[bytes, Prepared]:
    """Checks a module, and settles its choice: for this machine, or with no platform, unfused."""
    library = registry.LIBRARIES.get(platform or "")
    use_code = bool(library and library.targets)
    path = (library if library and use_code else registry.LIBRARIES["cpu"]).path
    edited, error = ctypes.create_string_buffer(data, len(data)), ctypes.create_string_buffer(256)
    outcome = ctypes.CDLL(path).jaxkernels_prepare_module(
        edited, ctypes.c_size_t(len(data)), use_code, error, ctypes.c_size_t(len(error))
    )
    if outcome == Prepared.REFUSED:
        raise ValueError(error.value.decode())
    return edited.raw, Prepared(outcome)


def read(data: bytes, platform: str | None) -> tuple[Any, Prepared]:
    """Any module in bytecode. Of a fused one, only the program that `prepare` chooses."""
    data, outcome = prepare(data, platform)
    module = parse(data)
    if outcome is Prepared.PLAIN:
        return module, outcome
    (choice,) = struct.unpack_from("<I", data, data.index(_MARKS) + _CHOICE_AT)
    main = modules.main_function(module)
    (case,) = modules.operations(main, "stablehlo.case")
    callee = case.regions[choice].blocks[0].operations[0].attributes["callee"].value
    chosen = ir.SymbolTable(module.operation)[callee]
    main.operation.erase()
    chosen.attributes["sym_name"] = ir.StringAttr.get("main")
    chosen.attributes["sym_visibility"] = ir.StringAttr.get("public")
    modules.run_passes(module, "symbol-dce")
    return module, outcome
