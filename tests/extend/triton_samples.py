"""The Triton kernels of the tests. Importing this skips them if Triton is missing."""

import jax
import numpy as np
import pytest
from jaxlib.mlir import ir

import jaxkernels
from support import on_gpu

triton = pytest.importorskip("triton")
tl = triton.language

from benchmarks.triton_kernels import (  # noqa: E402
    product_tiles,
    row_block,
    softmax_rows,
    tile_grid,
)

CAPABILITY = None if on_gpu() else 90


def make(source, signature, **options):
    options.setdefault("compute_capability", CAPABILITY)
    return jaxkernels.triton.kernel(source, signature, **options)


def softmax(**options):
    return make(
        softmax_rows, "(m,n)->(m,n)", grid=lambda meta: meta["m"], arguments=row_block, **options
    )


def product(**options):
    """With more than 48 KB of shared memory."""
    tiles = {"BM": 128, "BN": 128, "BK": 64}
    return make(product_tiles, "(M,K),(K,N)->(M,N)", grid=tile_grid, arguments=tiles, **options)


@triton.jit
def fill(x, y, value):
    tl.store(y, tl.load(x) * 0 + value)


@triton.jit
def scalars(
    x: tl.const, y, small, large, real, flag, byte: tl.uint8, half: tl.float16, absent=None
):
    tl.store(y, tl.load(x) + small)
    tl.store(y + 1, large)
    tl.store(y + 2, real)
    tl.store(y + 3, tl.where(flag, 1, 2))
    tl.store(y + 4, byte)
    tl.store(y + 5, half)


@triton.jit
def sum_and_sign(x, total, positive, n, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.load(x + i, i < n, other=0)
    tl.atomic_add(total, tl.sum(part))
    tl.store(positive + i, part > 0, i < n)


def reduction():
    return make(
        sum_and_sign,
        "x:(n), total:() -> total:(), positive:bool(n)",
        grid=lambda meta: triton.cdiv(meta["n"], meta["BLOCK"]),
        aliases={1: 0},
    )


@triton.jit(noinline=True)
def _own_depth():
    return tl.program_id(2) * 100 + tl.num_programs(2) * 1000


@triton.jit
def positions(x, y, p, q):
    i, j, k = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tl.store(y + (k * q + j) * p + i, tl.load(x) + i + 10 * j + _own_depth())


@triton.jit
def double_by_descriptor(x, y, m, n):
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [16, 32])
    target = tl.make_tensor_descriptor(y, [m, n], [n, 1], [16, 32])
    corner = [tl.program_id(0) * 16, 0]
    target.store(corner, 2 * source.load(corner))


SCALE_TTIR = """
module {
  tt.func public @scale(%x: !tt.ptr<f32>,  // A comment (with, punctuation.
                        %y: !tt.ptr<f32>, %factor: f32, %n: i32 {tt.divisibility = 2 : i32}) {
    %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
    %ns = tt.splat %n : i32 -> tensor<64xi32>
    %inside = arith.cmpi slt, %i, %ns : tensor<64xi32>
    %xs = tt.splat %x : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %ys = tt.splat %y : !tt.ptr<f32> -> tensor<64x!tt.ptr<f32>>
    %from = tt.addptr %xs, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %to = tt.addptr %ys, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    %old = tt.load %from, %inside : tensor<64x!tt.ptr<f32>>
    %factors = tt.splat %factor : f32 -> tensor<64xf32>
    %new = arith.mulf %old, %factors : tensor<64xf32>
    tt.store %to, %new, %inside : tensor<64x!tt.ptr<f32>>
    tt.return
  }
}
"""


def scale_ttgir(folder, capability):
    path = folder / "scale.ttir"
    path.write_text(SCALE_TTIR)
    target = triton.backends.compiler.GPUTarget("cuda", capability, 32)
    (folder / "scale.ttgir").write_text(
        triton.compile(str(path), target, {"num_warps": 2}).asm["ttgir"]
    )
    return folder / "scale.ttgir"


def copy_module():
    """Copies one float32, and is built with jaxlib's bindings."""
    dialect = pytest.importorskip("jaxlib.triton.dialect")  # The newest jaxlib has none.
    with ir.Context() as context, ir.Location.unknown():
        dialect.register_dialect(context)
        module, pointers = ir.Module.create(), [dialect.PointerType.get(ir.F32Type.get(), 1)] * 2
        with ir.InsertionPoint(module.body):
            function_type = ir.TypeAttr.get(ir.FunctionType.get(pointers, []))
            function = dialect.FuncOp("copy", function_type, sym_visibility="public")
        block = function.body.blocks.append(*pointers)
        with ir.InsertionPoint(block):
            dialect.store(block.arguments[1], dialect.load(block.arguments[0]))
            dialect.return_([])
    return module


def launches(fn, *operands):
    """The launcher's calls in `fn`, lowered for CUDA: their attributes and operands' shapes."""
    module = jax.jit(fn).trace(*operands).lower(lowering_platforms=("cuda",)).compiler_ir()
    found = []

    def decode(attribute):
        if isinstance(attribute, ir.StringAttr):
            return attribute.value_bytes
        if isinstance(attribute, ir.IntegerAttr):
            return attribute.value
        return np.array([attribute[i] for i in range(len(attribute))], np.int64)

    def visit(op):
        is_call = op.name == "stablehlo.custom_call"
        if is_call and op.attributes["call_target_name"].value == "jaxkernels_cubin":
            attributes = {a.name: decode(a.attr) for a in op.attributes["mhlo.backend_config"]}
            found.append((attributes, [tuple(x.type.shape) for x in op.operands]))
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found
