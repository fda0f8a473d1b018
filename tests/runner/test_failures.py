"""Whatever is wrong, the runner names it, exits with an error, and writes nothing."""

import io
import re

import jax
import numpy as np
import pytest
from runner_support import (
    PLATFORM,
    PLUGIN,
    RUNNER,
    build_library,
    call,
    calling,
    needs_plugin,
    run,
    write,
)

import jaxkernels
from jaxkernels._src.core import registry

pytestmark = [needs_plugin, pytest.mark.any_jax]

X = np.ones((2, 3), np.float32)
HOST_LIBRARY = registry.LIBRARY_FOLDER / "libjaxkernels_host.so"
on_cpu = pytest.mark.skipif(PLATFORM != "cpu", reason="uses a Host target")


def identity(*types):
    parameters = ", ".join(f"%x{i}: {t}" for i, t in enumerate(types))
    values, listed = ", ".join(f"%x{i}" for i in range(len(types))), ", ".join(types)
    return f"func.func @main({parameters}) -> ({listed}) {{ return {values} : {listed} }}"


IDENTITY = identity("tensor<2x3xf32>")


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def with_header(shape="(2, 3)", rest="'descr': '<f4', 'fortran_order': False"):
    header = f"{{'shape': {shape}, {rest}}}\n".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + X.tobytes()


@pytest.fixture
def refused(tmp_path):
    def check(message, *options, module=IDENTITY, inputs=(X,), status=1, **run_options):
        files = [
            write(tmp_path / f"in{i}.npy", x if isinstance(x, bytes) else saved(x))
            for i, x in enumerate(inputs)
        ]
        arguments = [write(tmp_path / "module", module), *files, "--out", tmp_path / "new/out"]
        before = set(tmp_path.rglob("*"))
        result = run(*arguments, *options, **run_options)
        assert re.search(f"jaxkernels-run: .*{message}", result.stderr, re.DOTALL), result.stderr
        assert (result.returncode, result.stdout) == (status, "")
        assert set(tmp_path.rglob("*")) == before

    return check


@pytest.fixture(scope="module")
def bytecode(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "module"
    jaxkernels.export.save(jaxkernels.export.export(jax.jit(jaxkernels.linalg.svdvals))(X), path)
    return path.read_bytes()


def test_bad_npy_files(refused):
    for file, message in [
        (b"", "is empty"),
        (b"1,2,3\n", "not a .npy file"),
        (saved(X, np.savez), "zip archive"),
        (saved(X)[:3], "truncated within its .npy header"),
        (saved(X)[:40], "truncated within its .npy header"),
        (saved(X)[:-1], r"truncated: the header claims float32\[2,3\], which is 24 bytes, and 23"),
        (saved(X) * 2, "goes on after its array"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "truncated within"),
        (saved(X).replace(b"NUMPY\1", b"NUMPY\4"), "version 4.0"),
        (saved(np.array(["a"])), "dtype '<U1' is not supported"),
        (saved(np.array([None])), r"dtype '\|O' is not supported"),
        (saved(np.zeros(1, "M8[s]")), "dtype '<M8.s.' is not supported"),
        (saved(np.zeros(1, "f4,i4")), "structured"),
        (with_header("(1000000, 1000000, 1000)"), "truncated.* 4000000000000000 bytes, and 24"),
        (with_header(f"({2**62 + 6},)"), "too large"),  # Wraps around to the true size.
        (with_header(f"({2**64 + 6},)"), "malformed: expected an extent"),
        (with_header("(-2, -3)"), "malformed: expected an extent"),
        (with_header(rest="'descr': '<f4'"), "lacks"),
        (with_header(rest="'shape': (6,)"), "repeated key"),
    ]:
        refused(f"in0.npy: .*{message}", inputs=[file])


def test_files_that_cannot_be_read(refused, tmp_path):
    refused("cannot read .*absent: No such file", tmp_path / "absent")
    refused("not a regular file", tmp_path)


def test_wrong_inputs(refused):
    refused(r"wrong number of inputs: .* takes 1 \(float32\[2,3\]\), but got 0", inputs=[])
    refused("takes 1 .*, but got 2", inputs=[X, X])
    # These two have the right size in bytes, which is all that PJRT compares.
    refused(r"input 0 has the wrong shape.*float32\[2,3\].*float32\[3,2\]", inputs=[X.T])
    refused(r"input 0 has the wrong dtype.*in0.npy holds int32\[2,3\]", inputs=[X.view(np.int32)])


def test_foreign_modules(refused):
    exported = jax.export.export(jax.jit(lambda x: x))(X)
    refused("module: the file is empty", module=b"")
    refused("but a .npy file", module=saved(X))
    for module in "Dear reader", HOST_LIBRARY.read_bytes(), "HloModule m", exported.serialize():
        refused("module: not a StableHLO module.*upgrade", module=module)


def test_damaged_modules(refused, bytecode):
    for module in bytecode[:4], bytecode[:40], bytecode[:-1], IDENTITY[:-9]:
        refused("truncated", module=module)


def test_modules_that_npy_files_cannot_serve(refused):
    refused("input 0 has a dtype that .npy files lack", module=identity("tensor<2xf8E5M2>"))
    refused("symbolic sizes", module=identity("tensor<?x3xf32>"))
    by_columns = IDENTITY.replace("xf32>)", 'xf32> {mhlo.layout_mode = "{0,1}"})', 1)
    refused("input 0 has a layout that is not row-major", module=by_columns)


def test_unknown_targets(refused):
    refused("nobody_has_this.*unknown.*--library", module=calling("nobody_has_this"))
    refused("lapack_sgetrf.*unknown.*upgrade", module=calling("lapack_sgetrf", typed=False))


def test_a_handlers_error(refused):
    refused("cannot run .*jaxkernels_det: .*must have rank", module=calling("jaxkernels_det"))


def test_bad_plugins(refused, tmp_path):
    refused("cannot load the plugin: .*absent.so", "--plugin", tmp_path / "absent.so")
    refused("cannot load the plugin: .*module", "--plugin", tmp_path / "module")
    refused("not a PJRT plugin", "--plugin", HOST_LIBRARY)
    with PLUGIN.open("rb") as file:
        refused("cut.so.*truncated", "--plugin", write(tmp_path / "cut.so", file.read(2**20)))
    other = "cuda" if PLATFORM == "cpu" else "cpu"
    refused(f"plugin for {PLATFORM}, not for {other}", "--plugin", PLUGIN, "--platform", other)


def test_old_plugins(refused, tmp_path, bytecode):
    for minor, message in (54, "too old: it has PJRT 0.54"), (81, "lacks the FFI extension"):
        plugin = build_library(tmp_path / f"{minor}.so", "fake_plugin.c", MINOR=minor)
        refused(f"{minor}.so: .*{message}", "--plugin", plugin)
    future = bytecode.replace(b"StableHLO_v1.", b"StableHLO_v9.", 1)
    refused("too old for .*module: it reads StableHLO up to 1.*has 9", module=future)


def test_missing_plugin(tmp_path):
    alone = write(tmp_path / "jaxkernels-run", RUNNER.read_bytes())
    alone.chmod(0o755)
    result = call(alone, write(tmp_path / "module", IDENTITY), "--out", tmp_path / "out", env={})
    assert result.returncode == 1
    assert "no PJRT plugin for cpu was found. Install jaxkernels[run]" in result.stderr
    assert not (tmp_path / "out").exists()


@on_cpu
def test_bad_libraries(refused, tmp_path):
    def library(name, **definitions):
        return "--library", build_library(tmp_path / name, "user_library.cc", **definitions)

    refused("cannot load a kernel library: .*absent.so", "--library", tmp_path / "absent.so")
    refused("is not a kernel library", "--library", PLUGIN)
    refused("abi.so: it has ABI version 7, not 1", *library("abi.so", ABI=7))
    refused("faulty.so: no driver", *library("faulty.so", FAULT='"no driver"'))
    ours = library("det.so", NAME='"jaxkernels_det"')
    refused("duplicate target jaxkernels_det: both .*_host.so and .*det.so", *ours)
    refused("duplicate target user_double: .*a.so and .*b.so", *library("a.so"), *library("b.so"))
    too_new = library("new.so", FFI_MINOR=99)
    versions = r"user_double, which was built on version 0\.99 .* has 0\.\d+\. Install a newer"
    refused(f"new.so: .*too old for the handler of {versions}", *too_new)


def test_bad_usage(refused):
    for options, message in [
        (["--fast"], "unknown option --fast"),
        (["--platform", "tpu"], "must be cpu or cuda"),
        (["--plugin"], "--plugin needs a value"),
        (["--out", "--repeat", "2"], "--out needs a value"),
        *((["--repeat", n], "--repeat must be") for n in ("0", "-1", "2x", "9" * 30)),
    ]:
        refused(f"{message}.*usage:", *options, status=2)
    assert "no module" in run("--out", "out").stderr
    assert "--out DIR is required" in run("module").stderr


@on_cpu
def test_lack_of_memory_is_not_blamed_on_the_module(tmp_path):
    arguments = write(tmp_path / "module", IDENTITY), write(tmp_path / "x.npy", saved(X))
    reports = []
    # Where it runs out depends on the number of cores: in loading, starting or compiling.
    for mebibytes in 100, 350, 400, 450, 600:
        limited = ["sh", "-c", f'ulimit -v {mebibytes * 1024} && exec "$@"', "sh"]
        result = run(*arguments, "--out", tmp_path / "out", prefix=limited)
        if "jaxkernels-run:" in result.stderr:
            reports.append(result.stderr)
    assert reports and all("out of memory" in text and "damaged" not in text for text in reports)


def test_failed_writes_change_nothing(refused, tmp_path):
    two = {"module": identity("tensor<2x3xf32>", "tensor<9000xf64>"), "inputs": [X, np.ones(9000)]}
    small_files = ["sh", "-c", 'ulimit -f 64 && exec "$@"', "sh"]  # In blocks of 512 or 1024 bytes.
    refused("cannot write .*1.npy: File too large", prefix=small_files, **two)
    refused("cannot write .*module: Not a directory", "--out", tmp_path / "module")
    (tmp_path / "old/1.npy").mkdir(parents=True)
    earlier = write(tmp_path / "old/0.npy", b"an earlier result")
    refused("cannot write .*1.npy: Is a directory", "--out", tmp_path / "old", **two)
    assert earlier.read_bytes() == b"an earlier result"
