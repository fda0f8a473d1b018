"""Where a product goes, and what cuBLASLt is asked for. This needs no GPU."""

import dataclasses
import functools
import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from matmul_support import TARGET, needs_target

import jaxkernels
from jaxkernels import matmul
from jaxkernels._src.core import registry
from jaxkernels._src.primitives.fused_product import ENTRY

LARGE = (256, 256)


def module(a=LARGE, b=LARGE, dtype="float32", platform="cuda", sharding=None, **options):
    shapes = [jax.ShapeDtypeStruct(a, jnp.dtype(dtype), sharding=sharding)]
    shapes.append(jax.ShapeDtypeStruct(b, jnp.dtype(dtype)))
    program = jax.jit(functools.partial(matmul, **options))
    return jaxkernels.export.export(program, platforms=[platform])(*shapes).mlir_module()


def the_call(text):
    (line,) = (line for line in text.splitlines() if f"@{TARGET}(" in line)
    return line


@needs_target
def test_the_primitive_describes_the_registered_target():
    assert registry.LIBRARIES["cuda"].targets[TARGET][2:] == ENTRY[2:]


@needs_target
@pytest.mark.parametrize(
    ("dtype", "precision", "compute"),
    [
        ("float16", "F16_F16_F16", 0),
        ("float16", "default", 1),
        ("bfloat16", "highest", 1),
        ("float32", "highest", 1),
        ("float64", "default", 2),
        ("complex128", None, 2),
        ("int8", None, 3),
        ("complex64", "F16_F16_F32", 4),
        ("complex64", "BF16_BF16_F32", 5),
        ("float32", "TF32_TF32_F32", 6),
        ("complex64", "default", 6),
    ],
)
def test_precision_chooses_the_compute_type(dtype, precision, compute):
    assert f"compute = {compute} : i64" in the_call(module(dtype=dtype, precision=precision))


@needs_target
def test_the_epilogue_is_part_of_the_call():
    (batch,) = jax.export.symbolic_shape("batch")
    options = {"bias": jnp.ones(256, "bfloat16"), "activation": "gelu", "trans_b": "T"}
    text = module(a=(batch, 8, 256), dtype="bfloat16", alpha=0.5, **options)
    for part in "activation = 2", "alpha_real = 5.0", "transpose_b = true", "<1x256x256xbf16>":
        assert part in the_call(text)
    assert not re.search(r"stablehlo\.(tanh|dot_general|transpose)", text)
    traced = the_call(module(alpha=jnp.float32(2)))
    assert "tensor<1xf32>, tensor<1xf32>) ->" in traced


@needs_target
@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_float32_is_rounded_to_half_precision_before_the_call(half):
    call = the_call(module(precision=f"{half}_{half}_F32".upper()))
    assert f"(tensor<256x256x{half}>," in call and "-> (tensor<256x256xf32>" in call
    assert "compute = 1 : i64" in call


@needs_target
def test_integers_are_padded_and_turned():
    call = the_call(module(a=(130, 131), b=(131, 150), dtype="int8"))
    assert "(tensor<144x144xi8>, tensor<160x144xi8>," in call


@pytest.mark.parametrize(
    "options",
    [
        {"a": (512, 64, 64), "b": (512, 64, 64)},
        {"a": (2, 1, *LARGE), "b": (3, *LARGE)},
        {"sharding": NamedSharding(AbstractMesh((2,), ("rows",)), PartitionSpec("rows"))},
        {"b": (256, 255), "dtype": "bfloat16"},
        {"platform": "tpu"},
    ],
)
def test_what_is_left_to_xla(options):
    text = module(**options)
    assert "dot_general" in text and "@jaxkernels_" not in text


@needs_target
@pytest.mark.parametrize(
    ("n", "activation", "is_ours"), [(256, None, False), (256, "relu", True), (384, None, True)]
)
def test_under_jit_xla_takes_one_brief_plain_product(n, activation, is_ours):
    a = jax.ShapeDtypeStruct((n, n), "float32")
    traced = jax.jit(functools.partial(matmul, activation=activation)).trace(a, a)
    assert (TARGET in traced.lower(lowering_platforms=("cuda",)).as_text()) == is_ours


def test_without_cublaslt_xla_multiplies(monkeypatch):
    library = registry.LIBRARIES["cuda"]
    others = {name: target for name, target in library.targets.items() if name != TARGET}
    monkeypatch.setitem(registry.LIBRARIES, "cuda", dataclasses.replace(library, targets=others))
    assert "dot_general" in module(activation="relu")


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_small_products_go_to_our_own_kernel(dtype):
    batch = (4096, 4, 4)
    assert "@jaxkernels_matmul(" in module(batch, batch, dtype, platform="cpu")


def test_explain_names_the_kernel_that_serves():
    batch = jax.ShapeDtypeStruct((2**20, 4, 4), "float32")
    (call,) = jaxkernels.explain(matmul, batch, batch, activation="relu")
    assert (call.kernel, call.shapes) == ("jaxkernels_matmul", (batch.shape, batch.shape))
