"""Recognising and reading each form that a module comes in."""

import re

import jax
import jax.numpy as jnp
from jax.extend.mlir import hlo_to_stablehlo, serialize_portable_artifact
from jax.interpreters.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from jaxkernels._src.core import jax_compat, modules
from jaxkernels._src.export import fused_format
from jaxkernels._src.export.flatbuffer import Table
from jaxkernels._src.export.program import Program, parse

BYTECODE_MAGIC = b"ML\xefR"

# Slots in the schema of a serialised Exported, to which JAX only appends.
_ARGUMENTS, _PLATFORMS, _MODULE, _KEPT, _DISTINCT_TYPES, _ARGUMENT_TYPE_INDICES = (
    3,
    9,
    13,
    15,
    19,
    22,
)
_SHAPE, _DTYPE = 1, 2
# By its codes for dtypes. A float0 is stored as a bool.
_DTYPES = dict(
    enumerate(
        (
            *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
            *("float16", "float32", "float64", "complex64", "complex128", "bfloat16"),
        )
    )
) | {22: "bool"}
_WORDS_IN_KEY = {27: 2, 28: 4, 29: 4}

# Until 2024 StableHLO's text wrote these lists as tensors. Bytecode is versioned, and text is not.
_OLD_LIST = re.compile(
    r"\b(\w*dimensions|\w+_sizes|\w*strides|\w+_dilations?|\w*_padding\w*|start_indices"
    r"|limit_indices|permutation|fft_length|window_reversal)"
    r" = dense<([^>]*)> : tensor<(\d{1,3})x(i64|i1)>"
)


def read(data: bytes) -> Program:
    if not data:
        raise ValueError("the module is empty")
    if data.startswith(BYTECODE_MAGIC):
        return Program(_as_stablehlo(fused_format.read(data, None)[0]))
    # HLO can hold any bytes in a constant, so finding the magic number is only a hint.
    if BYTECODE_MAGIC in data and (exported := _exported_table(data)):
        return _read_exported(exported)
    if (text := _text(data)) is None:
        with modules.failing_as(
            "the module is damaged, or is none of StableHLO, HLO and a serialised Exported"
        ):
            return _read_hlo(data)
    if re.search(r"^\s*(HloModule|ENTRY)\s", text, re.MULTILINE):
        with modules.failing_as("the HLO text is not valid"):
            return _read_hlo(jax_compat.hlo_text_to_proto(text))
    with modules.failing_as("the text is neither HLO nor valid StableHLO"):
        return Program(_as_stablehlo(_parse_text(text)))


def _parse_text(text: str) -> ir.Module:
    try:
        return ir.Module.parse(text)
    except ir.MLIRError:
        return ir.Module.parse(_OLD_LIST.sub(_respell_list, text))


def _respell_list(match: re.Match[str]) -> str:
    name, entries, count, kind = match.groups()
    if not entries.startswith("["):  # One entry stands for all.
        entries = ", ".join([entries] * int(count))
    entries = entries.strip("[]")
    return f"{name} = array<{kind}{': ' if entries else ''}{entries}>"


def _text(data: bytes) -> str | None:
    if re.search(rb"[\x00-\x08\x0e-\x1f]", data):
        return None
    return data.decode("utf-8-sig", errors="replace")


def _as_stablehlo(module: ir.Module) -> ir.Module:
    """Translates the dialects that may stand beside StableHLO: MHLO, CHLO and VHLO."""
    if not any(op.name.startswith(("mhlo", "chlo", "vhlo")) for op in modules.operations(module)):
        return module
    with modules.failing_as("the module cannot be translated to StableHLO"):
        return parse(serialize_portable_artifact(module, stablehlo.get_current_version(), True))


def _read_hlo(proto: bytes) -> Program:
    return Program(_as_stablehlo(parse(hlo_to_stablehlo(proto))))


def _exported_table(data: bytes) -> Table | None:
    try:
        table = Table.root(data)
        return table if table.vector(_MODULE, "u1")[:4].tobytes() == BYTECODE_MAGIC else None
    except ValueError:
        return None


def _read_exported(table: Table) -> Program:
    """`jax.export.deserialize` refuses old versions, and pytree classes that it was not told of."""
    try:
        arguments = table.tables(_ARGUMENTS)
        if indices := table.vector(_ARGUMENT_TYPE_INDICES, "u4").tolist():
            distinct = table.tables(_DISTINCT_TYPES)
            arguments = [distinct[i] for i in indices]
        kept = set(table.vector(_KEPT, "u2").tolist())
        unused = {i: _array_spec(table) for i, table in enumerate(arguments) if i not in kept}
        platforms = table.strings(_PLATFORMS)
    except (ValueError, IndexError) as error:
        raise ValueError(f"cannot read the serialised Exported: {error}") from error
    return Program(parse(table.vector(_MODULE, "u1").tobytes()), platforms, unused)


def _array_spec(table: Table) -> jax.ShapeDtypeStruct:
    shape = [int(n) if n.isdecimal() else None for n in table.strings(_SHAPE)]
    code = table.integer(_DTYPE, "i1")
    if code in _WORDS_IN_KEY:
        return jax.ShapeDtypeStruct((*shape, _WORDS_IN_KEY[code]), jnp.uint32)
    if code not in _DTYPES:
        raise ValueError(f"an unused argument has a dtype (code {code}) that the runner lacks")
    return jax.ShapeDtypeStruct(shape, jnp.dtype(_DTYPES[code]))
