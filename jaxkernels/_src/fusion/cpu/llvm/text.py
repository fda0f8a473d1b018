"""LLVM's IR as it is written: types, constants, labels and numbered instructions."""

import struct
from collections.abc import Sequence

import numpy as np


def element(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _literal(value: bool | int | float, dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value))


class Text:
    def __init__(self, width: int, has_gathers: bool) -> None:
        self.width, self.has_gathers = width, has_gathers
        self.lines: list[str] = []
        self.globals: dict[object, str] = {}
        self.label = ""  # Of the block that is being written.
        self._count = 0
        self._types: dict[tuple[np.dtype, bool], str] = {}

    def type(self, dtype: np.dtype, varying: bool) -> str:
        name = self._types.get((dtype, varying))
        if name is None:
            name = element(dtype)
            if varying and self.width > 1:
                name = f"<{self.width} x {name}>"
            self._types[dtype, varying] = name
        return name

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, instruction: str) -> str:
        self._count += 1
        self.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def splat(self, name: str, dtype: np.dtype) -> str:
        if self.width == 1:
            return name
        vector = self.type(dtype, True)
        one = self.emit(f"insertelement {vector} poison, {element(dtype)} {name}, i64 0")
        return self.emit(
            f"shufflevector {vector} {one}, {vector} poison, <{self.width} x i32> zeroinitializer"
        )

    def lane_numbers(self, dtype: np.dtype) -> str:
        lanes = ", ".join(f"{element(dtype)} {lane}" for lane in range(self.width))
        return f"<{lanes}>" if self.width > 1 else "0"

    def constant(self, value: bool | int | float, dtype: np.dtype, varying: bool) -> str:
        text = _literal(value, dtype)
        return f"splat ({element(dtype)} {text})" if varying and self.width > 1 else text

    def intrinsic(self, name: str, result: str, arguments: Sequence[tuple[str, str]]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.globals[name] = f"declare {result} @llvm.{name}({types})"
        call = f"call {result} @llvm.{name}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.emit(call)
        self.lines.append(call)
        return ""

    def suffix(self, dtype: np.dtype, varying: bool) -> str:
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.width}{element}" if varying and self.width > 1 else element
