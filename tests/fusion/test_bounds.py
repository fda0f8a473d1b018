"""No index, however wild, makes a kernel touch memory outside an array."""

import ctypes
import mmap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusion_support import TARGET, assert_close, compare, on_the_cpu
from jax import lax

import jaxkernels
from jaxkernels._src.fusion.cpu.llvm.scalars import Scalars
from jaxkernels._src.fusion.cpu.llvm.values import Values
from jaxkernels._src.fusion.lanes import ir
from jaxkernels._src.fusion.lanes.builder import Builder

pytestmark = [on_the_cpu, pytest.mark.kernel]


def wild(dtype, extent):
    limits = np.iinfo(dtype)
    values = [0, 1, extent - 3, extent - 1, extent, -1, -extent - 1, 2**31, 2**32, 2**32 + 1]
    values += [limits.min, limits.max, limits.max - 1]
    return np.array([x for x in values if limits.min <= x <= limits.max], dtype)


def reads_and_writes(x, i):
    gather = lax.GatherDimensionNumbers((0,), (), (0,))
    scatter = lax.ScatterDimensionNumbers((0,), (), (0,))
    return (
        lax.dynamic_slice(x, [i], [3], allow_negative_indices=False),
        lax.dynamic_update_slice(x, -x[:3], [i], allow_negative_indices=False),
        lax.gather(x, i[None], gather, (3,), mode="promise_in_bounds"),
        lax.scatter_add(x, i[None], x[:3], scatter, mode="drop"),
    )


@pytest.fixture
def checked_accesses(monkeypatch):
    """A lane whose index leaves its array then stops the process."""
    address = Values._row

    def checked(self, array, index, offset):
        if index.op != "const":
            builder = Builder(index.builder.machine)
            position = builder.cast("convert", index, ir.INT64) + offset
            outside = (position < 0) | (position >= array.size)
            steps = [position.args[0] if offset else position, position, *outside.args, outside]
            text, scalars = self._text, Scalars(self._text, self, members=1)
            for step in steps:
                if step is not index:
                    self.define(step, scalars.compute(step))
            trap, on = text.fresh(), text.fresh()
            text.lines.append(f"br i1 {scalars._any(outside)}, label %{trap}, label %{on}")
            text.start(trap)
            text.intrinsic("trap", "void", [])
            text.lines.append("unreachable")
            text.start(on)
        return address(self, array, index, offset)

    monkeypatch.setattr(Values, "_row", checked)


@pytest.mark.usefixtures("checked_accesses")
@pytest.mark.parametrize(
    ("dtype", "extent"),
    [("int8", 5), ("int8", 100), ("uint32", 40), ("int32", 5), ("int32", 200), ("int64", 40)],
)
def test_indices_are_clamped_or_dropped(dtype, extent):
    indices = wild(dtype, extent)
    xs = np.arange(len(indices) * extent, dtype="float32").reshape(-1, extent)

    def program(xs, indices):
        own = jax.vmap(reads_and_writes)(xs, indices)
        in_turn = lax.map(lambda i: jax.vmap(reads_and_writes, (0, None))(xs, i), indices)
        return own, in_turn

    assert "stablehlo.while" not in compare(program, xs, indices)


def between_guard_pages(values):
    """As a JAX array that fills whole pages, with nothing readable on either side."""
    page = mmap.PAGESIZE
    assert values.nbytes % page == 0
    memory = np.frombuffer(mmap.mmap(-1, values.nbytes + 2 * page), np.uint8)
    inside = memory[page:-page].view(values.dtype).reshape(values.shape)
    inside[...] = values
    for guard in (memory[:page], memory[-page:]):
        start = ctypes.c_void_p(guard.ctypes.data)
        assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(page), 0) == 0
    array = jax.dlpack.from_dlpack(inside, copy=False)
    assert array.unsafe_buffer_pointer() == inside.ctypes.data
    return array


def test_operands_are_read_only_within_their_pages():
    extent = mmap.PAGESIZE // 4
    indices = np.resize(wild("int32", extent), 11)
    table = np.arange(extent, dtype="float32")
    rows = np.arange(11 * extent, dtype="float32").reshape(11, extent)

    def member(table, row, column, i):
        return [reads_and_writes(x, i)[::2] for x in (table, row + column)]

    program = jax.vmap(member, (None, 0, 1, 0))
    expected = program(table, rows, rows.T, indices)
    arguments = [*map(between_guard_pages, (table, rows, rows.T)), jnp.asarray(indices)]
    with jaxkernels.enabled(fuse="always"):
        assert TARGET in jax.jit(program).lower(*arguments).as_text()
        assert_close(jax.jit(program)(*arguments), expected)
