"""Where a kernel's scalars and arrays are: in registers, in its memory, or in XLA's buffers."""

import numpy as np

from jaxkernels._src.fusion.cpu.llvm.text import Text, element
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import BOOL, Array, Scalar
from jaxkernels._src.fusion.lanes.memory import Memory

_BYTE = np.dtype(np.uint8)


class Values:
    def __init__(self, text: Text, memory: Memory) -> None:
        self.prologue: list[str] = []  # It runs on each entry to the kernel.
        self._text, self._places = text, memory.places
        self._names: dict[Scalar | Array, str] = {}

    def value(self, x: Scalar, varying: bool) -> str:
        if x.op == "const":
            return self._text.constant(x.detail, x.dtype, varying)
        in_state = x in self._places
        name = self._read(self._base(x), x.dtype, x.varying) if in_state else self._names[x]
        return self._text.splat(name, x.dtype) if varying and not x.varying else name

    def typed(self, x: Scalar, varying: bool) -> str:
        return f"{self._text.type(x.dtype, varying)} {self.value(x, varying)}"

    def define(self, x: Scalar, name: str) -> None:
        self._names[x] = name
        if x in self._places:
            self._write(self._base(x), name, x.dtype, x.varying)

    def field(self, offset: int, kind: str) -> str:
        address = self._text.emit(f"getelementptr i8, ptr %frame, i64 {offset}")
        return self._text.emit(f"load {kind}, ptr {address}")

    def _base(self, thing: Array | Scalar) -> str:
        if thing in self._places:
            in_state, offset = self._places[thing]
            area = "%state" if in_state else "%scratch"
            return self._text.emit(f"getelementptr inbounds i8, ptr {area}, i64 {offset}")
        assert isinstance(thing, Array)
        if thing not in self._names:
            name = self._text.fresh()
            if thing.data is None:
                self.prologue += [
                    f"%{name}.at = getelementptr ptr, ptr %buffers, i64 {thing.buffer}",
                    f"%{name} = load ptr, ptr %{name}.at",
                ]
            else:
                text = "".join(f"\\{byte:02x}" for byte in thing.data.tobytes())
                kind = f"[{thing.data.nbytes} x i8]"
                self._text.globals[thing] = f'@{name} = private constant {kind} c"{text}", align 8'
            self._names[thing] = f"%{name}" if thing.data is None else f"@{name}"
        return self._names[thing]

    def _address(self, array: Array, index: Scalar, offset: int) -> str:
        """A vector of pointers if the index varies."""
        stored = _BYTE if array.dtype == BOOL else array.dtype
        entry = self._text.type(stored, array.varying)
        address = self._base(array)
        if offset:
            address = self._text.emit(f"getelementptr {entry}, ptr {address}, i64 {offset}")
        if index.op == "const":
            return address
        kind, position = self._text.type(index.dtype, index.varying), self.value(index, False)
        if index.varying and array.varying:
            width = self._text.constant(self._text.width, index.dtype, True)
            row = self._text.emit(f"mul {kind} {position}, {width}")
            position = self._text.emit(f"add {kind} {row}, {self._text.lane_numbers(index.dtype)}")
            entry = element(stored)
        return self._text.emit(f"getelementptr {entry}, ptr {address}, {kind} {position}")

    def _alignment(self, dtype: np.dtype, varying: bool) -> int:
        return min(64, dtype.itemsize * (self._text.width if varying else 1))

    def _read(self, address: str, dtype: np.dtype, varying: bool, gather: bool = False) -> str:
        stored = _BYTE if dtype == BOOL else dtype
        kind = self._text.type(stored, varying)
        if gather and self._text.width > 1:
            name = self._text.intrinsic(
                f"masked.gather.{self._text.suffix(stored, True)}.v{self._text.width}p0",
                kind,
                [
                    (f"<{self._text.width} x ptr>", address),
                    ("i32", str(dtype.itemsize)),
                    (self._text.type(BOOL, True), self._text.constant(True, BOOL, True)),
                    (kind, "poison"),
                ],
            )
        else:
            name = self._text.emit(
                f"load {kind}, ptr {address}, align {self._alignment(dtype, varying)}"
            )
        return self._text.emit(f"icmp ne {kind} {name}, zeroinitializer") if dtype == BOOL else name

    def _write(
        self, address: str, name: str, dtype: np.dtype, varying: bool, scatter: bool = False
    ) -> None:
        if dtype == BOOL:
            flags, dtype = self._text.type(BOOL, varying), _BYTE
            name = self._text.emit(f"zext {flags} {name} to {self._text.type(dtype, varying)}")
        kind = self._text.type(dtype, varying)
        if scatter and self._text.width > 1:
            self._text.intrinsic(
                f"masked.scatter.{self._text.suffix(dtype, True)}.v{self._text.width}p0",
                "void",
                [
                    (kind, name),
                    (f"<{self._text.width} x ptr>", address),
                    ("i32", str(dtype.itemsize)),
                    (self._text.type(BOOL, True), self._text.constant(True, BOOL, True)),
                ],
            )
        else:
            alignment = self._alignment(dtype, varying)
            self._text.lines.append(f"store {kind} {name}, ptr {address}, align {alignment}")

    def load(self, x: Scalar) -> str:
        address = self._address(x.detail[0], x.args[0], x.detail[1])
        return self._read(address, x.dtype, x.varying, x.args[0].varying)

    def store(self, store: ir.Store) -> None:
        dtype, varying, scatter = store.array.dtype, store.array.varying, store.index.varying
        name = self.value(store.value, varying)
        address = self._address(store.array, store.index, store.offset)
        if store.mask is not None:
            kind, old = (
                self._text.type(dtype, varying),
                self._read(address, dtype, varying, scatter),
            )
            mask = self.typed(store.mask, store.mask.varying)
            name = self._text.emit(f"select {mask}, {kind} {name}, {kind} {old}")
        self._write(address, name, dtype, varying, scatter)
