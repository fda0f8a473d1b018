"""The disk cache of machine code."""

import concurrent.futures
import os

import jax
import numpy as np
import pytest
from fusion_support import on_the_cpu

import jaxkernels
from jaxkernels._src.fusion import cache
from jaxkernels._src.fusion.cpu import compiler
from support.process import run_python

pytestmark = on_the_cpu


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKERNELS_CACHE_DIR", str(tmp_path / "a cache"))
    monkeypatch.delenv("JAXKERNELS_CACHE_MIB", raising=False)
    return tmp_path / "a cache"


@pytest.fixture
def compilations(monkeypatch):
    """Runs a program afresh, and says how often LLVM has been needed."""
    texts, original = [], compiler.machine_code
    monkeypatch.setattr(compiler, "machine_code", lambda *a: texts.append(a) or original(*a))

    def run():
        with jaxkernels.enabled(fuse="always"):
            np.testing.assert_array_equal(jax.jit(lambda x: x * 3)(np.arange(9.0)), np.r_[:27:3])
        return len(texts)

    return run


def test_a_second_process_needs_no_compiler():
    script = (
        "import sys, jax, jaxkernels, numpy; jaxkernels.enable(fuse='always');"
        "f = jax.vmap(jax.grad(lambda a: jax.numpy.linalg.slogdet(a @ a.T + 1)[1]));"
        "print(jax.jit(f)(numpy.eye(3) + numpy.ones((9, 3, 3))).sum(), 'llvmlite' in sys.modules)"
    )
    first, second = (run_python("-c", script).stdout.split() for _ in range(2))
    assert (first[1], second[1]) == ("True", "False")
    assert first[0] == second[0]


def test_a_second_process_finds_the_whole_program_in_jaxs_persistent_cache(tmp_path):
    script = f"""if True:
        import jax, jaxkernels, numpy as np
        jax.config.update("jax_enable_compilation_cache", True)
        jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "jax")!r})
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", 0)
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        jaxkernels.enable(fuse="always")
        f = jax.vmap(jax.grad(lambda a: jax.numpy.linalg.slogdet(a @ a.T)[1]))
        x = np.eye(3, dtype="float32") * np.arange(1, 10, dtype="float32")[:, None, None]
        compiled = jax.jit(f).lower(x).compile()
        assert "jaxkernels_fused" in compiled.as_text()
        np.testing.assert_allclose(compiled(x), 2 * np.linalg.inv(x), rtol=1e-5)
        print(events.count("/jax/compilation_cache/cache_hits"))
        """
    assert [run_python("-c", script).stdout.strip() for _ in range(2)] == ["0", "1"]


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"\xcc"])
def test_a_damaged_entry_is_replaced(folder, compilations, damage):
    assert compilations() == compilations() == 1
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert compilations() == compilations() == 2


def test_a_folder_that_cannot_be_made_is_done_without(folder, compilations):
    folder.write_text("someone's file")
    assert [compilations(), compilations()] == [1, 2]
    assert folder.read_text() == "someone's file"


def test_the_switch(folder, compilations, monkeypatch):
    monkeypatch.setenv("JAXKERNELS_CACHE_MIB", "0")
    assert [compilations(), compilations()] == [1, 2]
    assert not folder.exists()
    monkeypatch.setenv("JAXKERNELS_CACHE_MIB", "1G")
    with pytest.raises(ValueError, match="JAXKERNELS_CACHE_MIB must be a whole number, got '1G'"):
        compilations()


def test_the_least_recently_used_entries_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("JAXKERNELS_CACHE_MIB", "1")
    image = bytes(400_000)
    for age, key in enumerate("ab"):
        cache.keep(key, image)
        os.utime(folder / f"{key}.kernel", (age, age))
    (folder / "notes").write_bytes(bytes(2 << 20))
    assert cache.fetch("a") == image
    cache.keep("c", image)
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "notes"]


def test_small_entries_do_not_each_list_the_folder(monkeypatch):
    trims = []
    monkeypatch.setattr(cache, "_trim", lambda *arguments: trims.append(arguments))
    for key in "abc":
        cache.keep(key, bytes(1000))
    assert len(trims) == 1


def test_concurrent_writers_leave_a_whole_entry():
    images = [bytes([i]) * 100_000 for i in range(8)]

    def write_and_read(image):
        cache.keep("key", image)
        return cache.fetch("key")

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, images * 5)) <= set(images)
