"""Modules that carry fused kernels."""

import functools
import struct
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_support import needs_cuda_library
from fusion.cuda_support import EMULATOR, compiler_or_skip
from runner.runner_support import PLATFORM, load_results, needs_plugin, run, save_inputs, write

import jaxkernels
from jaxkernels import export
from jaxkernels._src.core import modules, registry
from jaxkernels._src.export import fused_format
from jaxkernels._src.export.program import parse
from jaxkernels._src.fusion.cpu import encoding
from support import assert_trees_close, normal, on_gpu, seeded
from support.process import run_python

pytestmark = pytest.mark.unfused
on_the_cpu = pytest.mark.skipif(on_gpu(), reason="it tests the CPU's choice")
WEIGHTS = normal(seeded(), (3, 3), "float64")
INPUTS = normal(seeded(), (500, 3, 3), "float64"), normal(seeded(), (500, 3), "float64")


@jax.jit
@jax.vmap
def program(a, x):
    def step(x, _):
        x = jaxkernels.linalg.solve(a @ a.T + jnp.eye(3), jnp.tanh(WEIGHTS @ x)) + x / 2
        return x, x.sum()

    return jax.lax.scan(step, x, length=20)


@functools.cache
def saved(platform=PLATFORM, fuse=True):
    if platform == "cuda":
        compiler_or_skip()
    exported = export.export(program, platforms=[platform])(*INPUTS)
    return export.upgrade(exported.mlir_module_serialized, platform=platform, fuse=fuse)


def header_of(module):
    return module.index(b"\x89jaxkernels")


def resealed(module, offset, replacement):
    """With bytes of its header replaced, and a checksum that fits."""
    data, start = bytearray(module), header_of(module)
    data[start + offset : start + offset + len(replacement)] = replacement
    at = start + 36
    struct.pack_into("<I", data, at, zlib.crc32(data[:at] + data[at + 4 :]))
    return bytes(data)


def assert_right(results):
    assert_trees_close(list(results), list(program(*INPUTS)), 1e-10)


def runs_code(function):
    return "@jaxkernels_fused" in jax.jit(function).lower(*INPUTS).as_text()


@pytest.fixture
def in_runner(tmp_path):
    def call(module, *options):
        files = write(tmp_path / "module", module), *save_inputs(tmp_path, INPUTS)
        result = run(*files, "--out", tmp_path / "out", *options)
        if result.returncode == 0:
            assert_right(load_results(tmp_path / "out"))
        return result.returncode, result.stderr

    return call


def test_load_runs_the_code_unless_told_not_to(tmp_path):
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in INPUTS]
    export.save(export.export(program)(*specs), tmp_path / "module", *INPUTS, fuse=True)
    for fuse in True, False:
        function = export.load(tmp_path / "module", fuse=fuse)
        assert runs_code(function) == fuse
        assert_right(function(*INPUTS))


@needs_plugin
def test_the_runner_runs_either_program(in_runner):
    for options in (), ("--unfused",):
        status, messages = in_runner(saved(), *options)
        assert status == 0 and "unfused" not in messages


@on_the_cpu
def test_a_module_that_was_not_prepared_chooses_as_it_runs(tmp_path):
    """Without its marks, nothing on the way to XLA knows it from any other."""
    module = resealed(saved(), 0, bytes(32))
    function = export.load(write(tmp_path / "module", module))
    assert "@jaxkernels_fused_choice" in jax.jit(function).lower(*INPUTS).as_text()
    assert_right(function(*INPUTS))
    with pytest.raises(ValueError, match="no program without generated code"):
        export.load(tmp_path / "module", fuse=False)


@on_the_cpu
@needs_plugin
def test_the_runner_never_runs_code_that_it_is_to_ignore(in_runner):
    module = resealed(saved(), 0, bytes(32))
    assert in_runner(module)[0] == 0
    status, messages = in_runner(module, "--unfused")
    assert status == 1 and "needs generated code, which --unfused" in messages


@needs_plugin
def test_another_machine_runs_it_unfused(tmp_path, in_runner):
    (length,) = struct.unpack_from("<I", saved(), header_of(saved()) + 44)
    names = saved()[header_of(saved()) + 48 :][:length]
    module = resealed(saved(), 48, names.upper())
    assert in_runner(module)[1].endswith("has no code for this machine, and runs unfused\n")
    with pytest.warns(RuntimeWarning, match="no code for this machine"):
        assert_right(export.load(tmp_path / "module")(*INPUTS))


_ON_EACH_ISA = """
import sys
sys.modules["llvmlite"] = None
import jax, numpy as np, jaxkernels
jax.config.update("jax_enable_x64", True)
folder = sys.argv[1]
inputs = [np.load(f"{folder}/in{i}.npy") for i in range(2)]
lowered = jax.jit(jaxkernels.export.load(f"{folder}/module")).lower(*inputs)
np.savez(f"{folder}/results", *lowered.compile()(*inputs))
print(*(isa for isa in ("baseline", "avx2", "avx512") if isa in lowered.as_text()))
"""


@on_the_cpu
@pytest.mark.any_jax
def test_each_instruction_set_runs_its_own_code_without_llvm(tmp_path):
    write(tmp_path / "module", saved(fuse="always"))  # With SSE2, fusing this one would not pay.
    save_inputs(tmp_path, INPUTS)
    usable = registry.LIBRARIES["cpu"].state.split("usable: ")[1][:-1]
    for isa in usable.split(", ")[1:]:
        assert run_python("-c", _ON_EACH_ISA, tmp_path, JAXKERNELS_ISA=isa).stdout.split() == [isa]
        assert_right(np.load(tmp_path / "results.npz").values())


def test_any_damage_is_refused(tmp_path):
    module, rng = saved(), seeded()
    start = header_of(module)
    for at in (*range(start, start + 64), *rng.integers(4, len(module), 100)):
        altered = module[:at] + bytes([module[at] ^ 1 << rng.integers(8)]) + module[at + 1 :]
        for damaged in altered, module[:at]:
            with pytest.raises(ValueError, match=r"cannot load .*(truncated|damaged)"):
                export.load(write(tmp_path / "module", damaged))
    with pytest.raises(ValueError, match="truncated or altered"):
        export.upgrade(module + b"\0")


@needs_plugin
def test_the_runner_refuses_damage_and_later_formats(in_runner):
    for module, message in [
        (saved()[:-1], "module: the fused module is truncated or altered"),
        (resealed(saved(), 32, b"\2"), "format 2, and this release of jaxkernels reads 1"),
    ]:
        status, messages = in_runner(module)
        assert status == 1 and message in messages


def test_upgrading_or_exporting_it_again_drops_its_code(tmp_path):
    again = export.export(export.load(write(tmp_path / "module", saved())))(*INPUTS)
    for module in export.upgrade(saved(), platform=PLATFORM), again.mlir_module_serialized:
        assert b"jaxkernels_fused" not in module
        assert_right(export.load(write(tmp_path / "plain", module))(*INPUTS))


@pytest.mark.any_jax
def test_the_command_fuses_a_module_from_stock_jax(tmp_path):
    def stock(a, x):
        return jax.lax.fori_loop(0, 9, lambda _, x: jnp.sin(jnp.linalg.solve(a, x)), x)

    stock = jax.jit(jax.vmap(stock))
    inputs = INPUTS[0] + 8 * np.eye(3), INPUTS[1]
    exported = jax.export.export(stock, platforms=["cpu"])(*inputs)
    source = write(tmp_path / "in", exported.mlir_module_serialized)
    options = "--fuse", "--platform", PLATFORM
    run_python("-m", "jaxkernels", "upgrade", source, tmp_path / "out", *options)
    function = export.load(tmp_path / "out")
    assert runs_code(function)
    assert_trees_close(function(*inputs), stock(*inputs), 1e-12)


@on_the_cpu
def test_special_functions_keep_their_short_forms(tmp_path):
    def special(x):
        y = jax.lax.erf_inv(x / 4) + jax.lax.erfc(x)
        return jax.lax.lgamma(y + 2) + jax.lax.digamma(y)

    x = np.linspace(-1, 1, 100)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch"), x.dtype)
    export.save(export.export(jax.jit(special))(spec), tmp_path / "module", x, fuse="always")
    function = export.load(tmp_path / "module")
    assert_trees_close(function(x), special(x), 1e-13)

    def code_bytes(lowered):
        with lowered.compiler_ir().context:
            ((_, call),) = modules.custom_calls(lowered.compiler_ir())
            return len(call.attributes["backend_config"]["image"].value_bytes)

    with jaxkernels.enabled(fuse="always"):
        under_jit = code_bytes(jax.jit(special).lower(x))
    assert code_bytes(jax.jit(function).lower(x)) == under_jit


def test_a_program_with_nothing_to_fuse_stays_plain():
    module = export.export(jax.jit(jnp.negative))(INPUTS[0]).mlir_module_serialized
    assert export.upgrade(module, fuse=True) == export.upgrade(module)
    with pytest.raises(ValueError, match="fuse must be True, False or"):
        export.upgrade(module, fuse="yes")


def test_a_callback_is_refused_with_its_remedy():
    noisy = jax.jit(lambda x: jax.pure_callback(np.sin, x, x))
    with pytest.raises(NotImplementedError, match="throw=False"):
        export.export(noisy)(INPUTS[1])
    with pytest.raises(ValueError, match="throw=False"):
        export.upgrade(noisy.lower(INPUTS[1]).as_text(), platform=PLATFORM)


@needs_cuda_library
def test_a_cuda_module_holds_ptx_for_the_oldest_gpu():
    with modules.context():
        calls = modules.custom_calls(parse(saved("cuda", "always")))
        configs = [
            modules.attribute(op, "mhlo.backend_config") or modules.attribute(op, "backend_config")
            for target, op in calls
            if "fused" in target
        ]
        assert configs and all(".target sm_75" in config["ptx"].value for config in configs)


_ON_EMULATED_GPU = """
import sys
from jaxkernels._src.core import registry
from jaxkernels._src.export import fused_format
registry.LIBRARIES["cuda"] = registry.Library("emulated", {"any": None}, sys.argv[1])
for path in sys.argv[2:]:
    module, outcome = fused_format.prepare(open(path, "rb").read(), "cuda")
    print(module[module.index(b"\\x89jaxkernels") + 40], outcome.name)
"""


@pytest.mark.skipif(not EMULATOR.exists(), reason="needs the emulator")
def test_a_gpu_gets_the_best_program_that_it_can_run(tmp_path):
    plain, paths = saved(fuse=False), []
    for names in (
        ["sm_86-24", "ptx-12000"],
        ["sm_86-25", "sm_80-2", "ptx-12000"],
        [f"{encoding.architecture()}-baseline", "ptx-99000"],
    ):
        with modules.context():
            module = fused_format.write(dict.fromkeys(names, plain), plain, "cuda")
        paths.append(write(tmp_path / names[0], module))
    gpu = {"JAXKERNELS_EMULATED_GPU": "8 6 24 101376 64"}
    printed = run_python("-c", _ON_EMULATED_GPU, EMULATOR, *paths, **gpu).stdout
    assert printed.splitlines() == ["0 FUSED", "2 FUSED", "2 UNFUSED"]
