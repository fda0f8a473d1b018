"""Loads and stores at a different position in each lane.

Where LLVM has no instruction to use, it would compute and extract a vector of pointers for each
access. Extracted positions serve all accesses of a window.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxkernels._src.fusion.cpu.llvm.text import Text, element
from jaxkernels._src.fusion.lanes.ir import BOOL


class Positions(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def _each_address(text: Text, dtype: np.dtype, start: str, positions: Positions) -> Iterator[str]:
    for lane in range(text.width):
        position = text.emit(f"extractelement {positions}, i64 {lane}")
        if positions.kind.endswith("i32>"):  # Unlike `sext`, this costs nothing.
            position = text.emit(f"zext i32 {position} to i64")
        yield text.emit(f"getelementptr {element(dtype)}, ptr {start}, i64 {position}")


def _has_instruction(text: Text, dtype: np.dtype) -> bool:
    return text.has_gathers and dtype.itemsize >= 4


def _arguments(
    text: Text, dtype: np.dtype, start: str, positions: Positions
) -> list[tuple[str, str]]:
    addresses = text.emit(f"getelementptr {element(dtype)}, ptr {start}, {positions}")
    return [
        (f"<{text.width} x ptr>", addresses),
        ("i32", str(dtype.itemsize)),
        (text.type(BOOL, True), text.constant(True, BOOL, True)),
    ]


def gather(text: Text, dtype: np.dtype, start: str, positions: Positions) -> str:
    kind, vector, number = text.type(dtype, True), "poison", element(dtype)
    if _has_instruction(text, dtype):
        name = f"masked.gather.{text.suffix(dtype, True)}.v{text.width}p0"
        arguments = _arguments(text, dtype, start, positions)
        return text.intrinsic(name, kind, [*arguments, (kind, "poison")])
    for lane, address in enumerate(_each_address(text, dtype, start, positions)):
        entry = text.emit(f"load {number}, ptr {address}")
        vector = text.emit(f"insertelement {kind} {vector}, {number} {entry}, i64 {lane}")
    return vector


def scatter(text: Text, dtype: np.dtype, start: str, positions: Positions, vector: str) -> None:
    kind = text.type(dtype, True)
    if _has_instruction(text, dtype):
        name = f"masked.scatter.{text.suffix(dtype, True)}.v{text.width}p0"
        text.intrinsic(name, "void", [(kind, vector), *_arguments(text, dtype, start, positions)])
        return
    for lane, address in enumerate(_each_address(text, dtype, start, positions)):
        entry = text.emit(f"extractelement {kind} {vector}, i64 {lane}")
        text.lines.append(f"store {element(dtype)} {entry}, ptr {address}")
