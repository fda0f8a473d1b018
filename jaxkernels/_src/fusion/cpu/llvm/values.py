"""Where a kernel's scalars and arrays are: in registers, in its memory, or in XLA's buffers."""

import numpy as np

from jaxkernels._src.fusion.cpu import program
from jaxkernels._src.fusion.cpu.llvm import gathers
from jaxkernels._src.fusion.cpu.llvm.text import Text
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.ir import BOOL, Array, Scalar
from jaxkernels._src.fusion.lanes.memory import Memory

_BYTE = np.dtype(np.uint8)


def _stored(dtype: np.dtype) -> np.dtype:
    return _BYTE if dtype == BOOL else dtype


class Values:
    def __init__(self, text: Text, members: int, memory: Memory) -> None:
        self.prologue: list[str] = []  # It runs on each entry to the kernel.
        self._text, self._members, self._memory, self._places = text, members, memory, memory.places
        self._names: dict[Scalar | Array, str] = {}

    def value(self, x: Scalar, varying: bool) -> str:
        if x.op == "const":
            return self._text.constant(x.detail, x.dtype, varying)
        in_state = x in self._places
        name = self._read(x, self._base(x)) if in_state else self._names[x]
        return self._text.splat(name, x.dtype) if varying and not x.varying else name

    def typed(self, x: Scalar, varying: bool) -> str:
        return f"{self._text.type(x.dtype, varying)} {self.value(x, varying)}"

    def define(self, x: Scalar, name: str) -> None:
        self._names[x] = name
        if x in self._places:
            self._write(x, self._base(x), name)

    def field(self, offset: int, kind: str) -> str:
        address = self._text.emit(f"getelementptr i8, ptr %frame, i64 {offset}")
        return self._text.emit(f"load {kind}, ptr {address}")

    def _find_lodger(self, array: Array, name: str) -> list[str]:
        spare = self._memory.state_bytes + self._memory.lodgers[array]
        return [
            f"{name}.field = getelementptr i8, ptr %frame, i64 {program.FRAME.first}",
            f"{name}.first = load i64, ptr {name}.field",
            f"{name}.at = getelementptr ptr, ptr %buffers, i64 {array.lodging}",
            f"{name}.buffer = load ptr, ptr {name}.at",
            f"{name}.skip = mul i64 {name}.first, {array.size * array.dtype.itemsize}",
            f"{name}.part = getelementptr i8, ptr {name}.buffer, i64 {name}.skip",
            f"{name}.spare = getelementptr i8, ptr %state, i64 {spare}",
            f"{name}.fits = icmp sle i64 {name}.first, {self._members - self._text.width}",
            f"{name} = select i1 {name}.fits, ptr {name}.part, ptr {name}.spare",
        ]

    def _base(self, thing: Array | Scalar) -> str:
        if thing in self._places:
            in_state, offset = self._places[thing]
            area = "%state" if in_state else "%scratch"
            return self._text.emit(f"getelementptr inbounds i8, ptr {area}, i64 {offset}")
        assert isinstance(thing, Array)
        if thing not in self._names:
            name = self._text.fresh()
            if thing in self._memory.lodgers:
                self.prologue += self._find_lodger(thing, f"%{name}")
            elif thing.data is None:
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

    def _row(self, array: Array, index: Scalar, offset: int) -> str:
        """The address of an entry, or of the part that is the same in all lanes."""
        text, address = self._text, self._base(array)
        entry = text.type(_stored(array.dtype), array.varying)
        if offset:
            address = text.emit(f"getelementptr {entry}, ptr {address}, i64 {offset}")
        if index.op == "const" or self._scatters(index):
            return address
        return text.emit(
            f"getelementptr {entry}, ptr {address}, {self.typed(index, index.varying)}"
        )

    def _scatters(self, index: Scalar) -> bool:
        return index.varying and self._text.width > 1

    def _positions(self, array: Array, index: Scalar) -> gathers.Positions:
        """Of each lane's number, from `_row`."""
        text, position = self._text, self.value(index, True)
        kind = text.type(index.dtype, True)
        if array.varying:
            row = text.emit(
                f"mul {kind} {position}, {text.constant(text.width, index.dtype, True)}"
            )
            position = text.emit(f"add {kind} {row}, {text.lane_numbers(index.dtype)}")
        return gathers.Positions(kind, position)

    def _alignment(self, thing: Array | Scalar) -> int:
        lanes = self._text.width if thing.varying and thing not in self._memory.lodgers else 1
        return min(64, thing.dtype.itemsize * lanes)

    def _read(self, thing: Array | Scalar, address: str) -> str:
        kind = self._text.type(_stored(thing.dtype), thing.varying)
        name = self._text.emit(f"load {kind}, ptr {address}, align {self._alignment(thing)}")
        return self._from_stored(name, thing.dtype, thing.varying)

    def _write(self, thing: Array | Scalar, address: str, name: str, blend: bool = False) -> None:
        # Unless it is volatile, LLVM makes a masked store of a blend, which is slow on AMD.
        store = "store volatile" if blend and thing.varying else "store"
        kind = self._text.type(_stored(thing.dtype), thing.varying)
        name = self._to_stored(name, thing.dtype, thing.varying)
        self._text.lines.append(
            f"{store} {kind} {name}, ptr {address}, align {self._alignment(thing)}"
        )

    def _from_stored(self, name: str, dtype: np.dtype, varying: bool) -> str:
        if dtype != BOOL:
            return name
        return self._text.emit(f"icmp ne {self._text.type(_BYTE, varying)} {name}, zeroinitializer")

    def _to_stored(self, name: str, dtype: np.dtype, varying: bool) -> str:
        if dtype != BOOL:
            return name
        flags, numbers = (self._text.type(each, varying) for each in (BOOL, _BYTE))
        return self._text.emit(f"zext {flags} {name} to {numbers}")

    def _fetch(self, array: Array, index: Scalar, row: str) -> str:
        if not self._scatters(index):
            return self._read(array, row)
        name = gathers.gather(self._text, _stored(array.dtype), row, self._positions(array, index))
        return self._from_stored(name, array.dtype, True)

    def load(self, x: Scalar) -> str:
        (array, offset), (index,) = x.detail, x.args
        return self._fetch(array, index, self._row(array, index, offset))

    def store(self, store: ir.Store) -> None:
        array, index, mask = store.array, store.index, store.mask
        name, row = self.value(store.value, array.varying), self._row(array, index, store.offset)
        if mask is not None:
            kind, old = self._text.type(array.dtype, array.varying), self._fetch(array, index, row)
            flag = self.typed(mask, mask.varying)
            name = self._text.emit(f"select {flag}, {kind} {name}, {kind} {old}")
        if self._scatters(index):
            name, positions = (
                self._to_stored(name, array.dtype, True),
                self._positions(array, index),
            )
            gathers.scatter(self._text, _stored(array.dtype), row, positions, name)
        else:
            self._write(array, row, name, blend=mask is not None or store.value.op == "select")
