import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline.compiler import compile as compiler
from pipeline.compiler import nvrtc
from pipeline.compiler.cache import cache_folder, store_code
from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.errors import ConfigError, KernelbedError

IN_ANOTHER_PROCESS = """
import sys
from dataclasses import replace
from pathlib import Path
from pipeline.compiler.compile import compile_kernel
from pipeline.device.host.limits import host_facts
from pipeline.compiler.program import Build

for size in range(4):
    binary = compile_kernel(Build(Path(sys.argv[1]), f"k<{size}>"), replace(host_facts("sm_90"), kind="cuda"))
    assert binary.path.read_bytes().startswith(b"\\x7fELF")
print(*(name for name in ("cuda.core", "cuda.bindings.nvrtc", "tree_sitter") if name in sys.modules))
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBED_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def build(write):
    write("", "a.h")
    return Build(write('#include "a.h"\ntemplate <int N> __global__ void k(int* x) { *x = N; }'), "k<1>")


@pytest.fixture
def compiles(monkeypatch):
    calls, run = [], nvrtc.run
    monkeypatch.setattr(nvrtc, "run", lambda *arguments: calls.append(arguments) or run(*arguments))
    return calls


def from_disk(build, facts):
    compiler._memo.cache_clear()
    return compile_kernel(build, facts)


def test_many_threads_and_a_later_run_share_one_compile(build, hopper, compiles):
    with ThreadPoolExecutor(8) as pool:
        binaries = list(pool.map(compile_kernel, [build] * 8, [hopper] * 8))
    assert binaries == [from_disk(build, hopper)] * 8
    assert len(compiles) == 1


def test_whatever_decides_the_code_changes_the_key(build, hopper, write, monkeypatch):
    keys = [from_disk(build, facts).key for facts in (hopper, replace(hopper, arch="sm_80"))]
    changes = ({"entry": "k<2>"}, {"defines": (("A", "1"),)}, {"options": ("--fmad=false",)})
    keys += [from_disk(replace(build, **change), hopper).key for change in changes]
    write("// edited", "a.h")
    keys.append(from_disk(build, hopper).key)
    monkeypatch.setattr(compiler.toolkit, "nvrtc_library", lambda: build.source)
    monkeypatch.setattr(compiler, "_tools", compiler._tools.__wrapped__)
    keys.append(from_disk(build, hopper).key)
    assert len(set(keys)) == 7


@pytest.mark.parametrize("suffix", ["json", "cubin"])
def test_a_truncated_entry_is_compiled_again(build, hopper, cache, suffix):
    code = compile_kernel(build, hopper).path.read_bytes()
    (damaged,) = cache.rglob(f"*.{suffix}")
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert len(from_disk(build, hopper).path.read_bytes()) == len(code)


def test_the_cache_may_be_deleted_between_runs_of_one_process(build, hopper, cache):
    compile_kernel(build, hopper)
    shutil.rmtree(cache)
    assert compile_kernel(build, hopper).path.exists()


def test_racing_processes_fill_the_cache_and_a_hit_imports_no_compiler(build):
    command = [sys.executable, "-c", IN_ANOTHER_PROCESS, str(build.source)]
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


def test_a_cache_that_cannot_be_written_names_the_way_out(build, hopper, monkeypatch):
    monkeypatch.setenv("KERNELBED_CACHE", str(build.source / "below a file"))
    with pytest.raises(ConfigError, match="Set KERNELBED_CACHE"):
        compile_kernel(build, hopper)


def test_the_folder_follows_the_xdg_convention(monkeypatch):
    monkeypatch.delenv("KERNELBED_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", "/somewhere")
    assert cache_folder() == Path("/somewhere/kernelbed")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache_folder() == Path.home() / ".cache/kernelbed"


def age(paths, hours):
    for path in paths:
        os.utime(path, (time.time() - 3600 * hours,) * 2)


def test_a_full_cache_drops_what_was_used_longest_ago(build, hopper, cache, monkeypatch):
    kernel = compile_kernel(build, hopper).path
    age(cache.glob("*/*/*"), hours=100)
    files = [store_code(bytes([number]) * 300_000, ".cubin") for number in range(5)]
    for number, file in enumerate(files):
        age([file], hours=10 - number)
    from_disk(build, hopper)
    monkeypatch.setenv("KERNELBED_CACHE_MIB", "1")
    files.append(store_code(b"n" * 300_000, ".cubin"))
    assert [file.exists() for file in (kernel, *files)] == [True, False, False, False, True, True, True]


def test_a_full_cache_keeps_what_another_run_may_be_about_to_load(monkeypatch):
    monkeypatch.setenv("KERNELBED_CACHE_MIB", "0")
    stale, recent = store_code(b"stale", ".cubin"), store_code(b"recent", ".cubin")
    age([stale], hours=1.1)
    age([recent], hours=0.9)
    store_code(b"new", ".cubin")
    assert (stale.exists(), recent.exists()) == (False, True)


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("KERNELBED_CACHE_MIB", "2G")
    with pytest.raises(KernelbedError, match="KERNELBED_CACHE_MIB: 2G"):
        store_code(b"", ".cubin")
