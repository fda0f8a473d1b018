"""The table of targets, and handlers faced with hand-made calls."""

import pickle
import re

import jax
import numpy as np
import pytest

import jaxkernels
from jaxkernels._src.core import ffi_version, jax_compat, registry
from support import on_gpu
from support.process import ROOT, run_python


def array(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


STATUS = array(2, dtype=np.int32)
FLAGS = {
    "left": True,
    "lower": True,
    "transpose": False,
    "conjugate": False,
    "unit_diagonal": False,
}


def test_the_manual_lists_every_target_as_registered():
    manual = (ROOT / "docs/targets.md").read_text()
    for target in jaxkernels.targets():
        if target.name == registry.CUBIN_LAUNCHER or not target.name.startswith("jaxkernels_"):
            continue
        attributes = f"`{target.attributes}`" if target.attributes else ""
        row = f"| `{target.name}` | `{target.signature}` | {attributes} |"
        assert row.replace("|  |", "| |") in manual


def test_host_and_cuda_agree_on_the_targets_that_both_have():
    host, cuda = (registry.LIBRARIES[platform].targets for platform in ("cpu", "cuda"))
    assert {target.platform for target in host.values()} == {"Host"}
    if cuda or on_gpu():
        assert host.keys() - cuda.keys() == {
            "jaxkernels_fft",
            "jaxkernels_rfft",
            "jaxkernels_irfft",
            "jaxkernels_fused",
            "jaxkernels_fused_choice",
        }
        assert cuda.keys() - host.keys() <= {
            "jaxkernels_cubin",
            "jaxkernels_fused_cuda",
            "jaxkernels_fused_matmul",
        }
        for name in host.keys() & cuda.keys():
            assert cuda[name] == host[name]._replace(platform="CUDA")


def test_a_library_that_xla_would_reject_names_both_versions(monkeypatch):
    path = registry.LIBRARY_FOLDER / "libjaxkernels_host.so"
    major, minor = ffi_version.of_runtime()
    monkeypatch.setattr(registry, "register", None)  # Nothing may reach XLA.
    with monkeypatch.context() as patch:
        patch.setattr(ffi_version, "of_runtime", lambda: (0, 1))
        with pytest.raises(ImportError, match=r"version 0\.2 .* has 0\.1.* a newer jax and jaxlib"):
            registry._load_host()
    monkeypatch.setattr(jax_compat, "why_xla_rejects", lambda *_: "too old")
    with pytest.raises(RuntimeError, match=rf"0\.2 .* has {major}\.{minor}.* a newer jaxkernels"):
        registry.load(path)


def test_command_line_report():
    report = run_python("-m", "jaxkernels", JAXKERNELS_ISA="scalar").stdout
    for expected in (
        f"jax {jax.__version__}",
        "Host ISA: scalar",
        "CUDA kernels:",
        "jaxkernels_potrf",
    ):
        assert expected in report


def test_unknown_instruction_set():
    result = run_python("-c", "import jaxkernels", JAXKERNELS_ISA="mmx", check=False)
    assert re.search("ImportError.*JAXKERNELS_ISA is 'mmx'.*scalar", result.stderr)


@pytest.mark.parametrize(
    ("target", "operands", "results", "attributes", "message"),
    [
        (
            "inv",
            [array(2, 3, 4)],
            [array(2, 3, 4), STATUS],
            {},
            r"a \(float32, shape \[2, 3, 4\]\) must have n = 3",
        ),
        ("inv", [array(2, 3, 3)], [array(2, 2, 2), STATUS], {}, "inverse .* must have n = 3"),
        (
            "inv",
            [array(1, 3, 3)],
            [array(2, 3, 3), STATUS],
            {},
            r"a .* must have batch shape \[2\]",
        ),
        ("inv", [array(2, 3, 3)], [array(2, 3, 3), array(2)], {}, "status .* must be int32"),
        (
            "inv",
            [array(2, 3, 3, dtype=np.float16)],
            [array(2, 3, 3), STATUS],
            {},
            "must be one of float32",
        ),
        ("inv", [array(3)], [array(3), STATUS], {}, "must have rank at least 2"),
        (
            "inv",
            [array(2, 3, 3)],
            [array(2, 3, 3)],
            {},
            "takes 1 operands and 2 results, got 1 and 1",
        ),
        (
            "inv",
            [array(2, 3, 3)],
            [array(2, 3, 3), STATUS, STATUS],
            {},
            "workspace and must be uint8",
        ),
        (
            "potrf",
            [array(2, 3, 3)],
            [array(2, 3, 3), STATUS],
            {"lower": True},
            "attribute symmetrize",
        ),
        (
            "potrf",
            [array(2, 3, 3)],
            [array(2, 3, 3), STATUS],
            {"lower": 1.0, "symmetrize": True},
            "bool attribute lower",
        ),
        (
            "getrf",
            [array(2, 3, 3)],
            [array(2, 3, 3), array(2, 1, dtype=np.int32), STATUS],
            {},
            "min",
        ),
        ("lu_pivots_to_permutation", [STATUS], [STATUS[:1]], {}, "more pivots than rows"),
        ("trsm", [array(3, 3), array(4, 3)], [array(4, 3)], FLAGS, "as many rows"),
        ("trsm", [array(0, 3, 3), array(2, 3, 1)], [array(2, 3, 1)], FLAGS, "batch shape"),
        (
            "trsm",
            [array(2, 1, 2, 1, 1), array(2, 2, 2, 1, 1)],
            [array(2, 2, 2, 1, 1)],
            FLAGS,
            "is shared along",
        ),
    ],
)
@pytest.mark.unfused
def test_handlers_reject_bad_calls(target, operands, results, attributes, message):
    call = jax.ffi.ffi_call(
        f"jaxkernels_{target}", [jax.ShapeDtypeStruct(r.shape, r.dtype) for r in results]
    )
    with pytest.raises(Exception, match=f"jaxkernels_{target}: .*{message}"):
        jax.block_until_ready(call(*operands, **attributes))
    assert jaxkernels.linalg.det(2 * np.eye(2)) == 4


def test_a_target_pickled_by_the_first_release_loads():
    saved = b"cjaxkernels._src.registry\nTarget\n(Vname\nVHost\n)V(n)->(n)\nV\ntR."
    assert pickle.loads(saved) == ("name", "Host", (), "(n)->(n)", "")
    assert type(pickle.loads(saved)) is type(jaxkernels.targets()[0])
