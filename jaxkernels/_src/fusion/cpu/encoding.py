"""Encodes a call of the Host target that runs a fused kernel. csrc/host/fused reads it."""

import hashlib
import platform
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cpu.program import Program
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.memory import Memory

TARGET = "jaxkernels_fused"
VERSION = 1

_BOOL, _INT64, _FLOAT64 = range(3)


def active_isa() -> str:
    """The instruction set that the Host library uses in this process."""
    return registry.LIBRARIES["cpu"].state.split()[0]


def architecture() -> str:
    machine = platform.machine()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)


def attributes(program: Program, image: bytes, entry: int) -> dict[str, np.int64 | bytes]:
    """The attributes of a call that enters the machine code `image` at offset `entry`."""
    steps = [_step(step, program.memory) for step in program.steps]
    body = _layout(program) + _words(entry) + _list(steps)
    # The target finds a program that it has loaded by this fingerprint.
    plan = hashlib.blake2b(body + image, digest_size=8).digest() + body
    checksum = np.int64(zlib.crc32(plan + image))
    return {"version": np.int64(VERSION), "checksum": checksum, "plan": plan, "image": image}


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *map(int, values))


def _real(value: float) -> bytes:
    return struct.pack("<d", value)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return _words(len(encoded)) + encoded + bytes(-len(encoded) % 8)


def _list(items: Sequence[bytes]) -> bytes:
    return _words(len(items)) + b"".join(items)


def _integers(values: Sequence[int]) -> bytes:
    return _words(len(values), *values)


def _layout(program: Program) -> bytes:
    optional = [-1 if buffer is None else buffer for buffer in (program.gave_up, program.states)]
    return (
        _text(architecture())
        + _text(program.isa)
        + _words(program.width)
        + _integers(program.batch_shape)
        + _words(program.chunks)
        + _real(program.nanoseconds)
        + _integers(program.buffer_bytes)
        + _words(*optional, program.memory.scratch_bytes, program.memory.state_bytes)
    )


def _step(step: ir.Transfer | ir.Routine, memory: Memory) -> bytes:
    return _transfer(step, memory) if isinstance(step, ir.Transfer) else _routine(step, memory)


def _transfer(transfer: ir.Transfer, memory: Memory) -> bytes:
    array, port = transfer.array, transfer.port
    if not array.varying:
        raise ValueError("a transfer's array must be varying")
    head = _text(transfer.direction)
    head += _words(port.buffer, array.dtype.itemsize, array.size, *memory.places[array])
    if transfer.direction == "sum":
        return head + _words(array.dtype.kind == "f")
    return head + _integers(port.batch_strides) + _list([_words(*run) for run in port.runs])


def _routine(routine: ir.Routine, memory: Memory) -> bytes:
    varying = {argument.array.varying for argument in (*routine.inputs, *routine.outputs)}
    if len(varying) != 1:
        raise ValueError(f"the arrays of {routine.target} must all be varying or all be uniform")
    return (
        _text("routine")
        + _text(routine.target)
        + _words(*varying)
        + _list([_text(name) + _attribute(value) for name, value in routine.attributes.items()])
        + _list([_argument(argument, memory) for argument in routine.inputs])
        + _list([_argument(argument, memory) for argument in routine.outputs])
    )


def _attribute(value: bool | int | float) -> bytes:
    kind = np.asarray(value).dtype.kind
    if kind == "f":
        return _words(_FLOAT64) + _real(value)
    return _words(_BOOL if kind == "b" else _INT64, int(value))


def _argument(argument: ir.Argument, memory: Memory) -> bytes:
    array, dtype = argument.array, np.dtype(argument.dtype)
    if np.prod(argument.shape) * dtype.itemsize > array.size * array.dtype.itemsize:
        raise ValueError(f"an array of {array.size} is too small for {dtype}{argument.shape}")
    return _text(dtype.name) + _integers(argument.shape) + _words(*memory.places[array])
