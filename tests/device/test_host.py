from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build, Resources
from pipeline.device.host.device import host_facts
from pipeline.device.host.limits import blocks_per_sm, check_geometry
from pipeline.device.protocol import Geometry
from pipeline.errors import ConfigError, DeviceError, KernelbedError, NotSupported

KERNELS = Path(__file__).parent / "kernels"
ONE = (1, 1, 1)


@pytest.fixture
def fault(host, execute):
    def run(kind):
        x, build = np.zeros(128, np.float32), Build(KERNELS / "faults.cu", "fault")
        return execute(host, build, x, np.int32(kind), grid=2, block=64, shared_bytes=128)

    return run


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (0, r"illegal memory access.* block \(1, 0, 0\), thread \(5, 0, 0\)"),
        (1, "trap"),
        (2, r"faults.cu:8: device-side assert `t < 63` failed.* thread \(63, 0, 0\)"),
        (3, "faults.cu:9: misaligned address .* multiple of 16"),
        (4, "past the 128 bytes of dynamic shared memory"),
        (5, r"deadlock: .*0xffffffff.*__syncthreads"),
        (6, "lane 1 is not in the mask"),
    ],
)
def test_a_fault_says_where_it_is_and_the_next_launch_runs(fault, kind, message):
    with pytest.raises(DeviceError, match=message):
        fault(kind)
    assert fault(8)[0] == 1


def test_shared_memory_is_nan_whatever_the_last_block_left(fault):
    fault(10)
    assert np.isnan(fault(7)[:64]).all()


def test_a_missing_barrier_after_the_first_thread_writes_shows(fault):
    assert np.isnan(fault(8)).any()


def test_printf_reaches_standard_output(fault, capfd):
    fault(9)
    assert capfd.readouterr().out == "9 and 2.5\n"


def test_a_grid_barrier_outside_a_cooperative_launch_is_an_error(host, execute):
    arrays = np.zeros(640, np.int32), np.zeros(128, np.int32)
    with pytest.raises(DeviceError, match="cooperative launch"):
        execute(host, Build(KERNELS / "groups.cu", "groups"), *arrays, grid=2, block=64)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ('\n__global__ void k(int* x) { asm volatile("mov.u32 %0, %%smid;" : "=r"(*x)); }', r"inline PTX \(.*k.cu:2\)"),
        ("__global__ void __cluster_dims__(2) k() {}", "clusters"),
        ("__global__ void k(cudaTextureObject_t t, float* x) { *x = tex1D<float>(t, 0); }", "cudaTextureObject_t"),
    ],
)
def test_what_cannot_be_emulated_is_not_supported(host, write, source, reason):
    with pytest.raises(NotSupported, match=reason):
        compile_kernel(Build(write(source), "k"), host.facts)


def test_only_what_the_entry_reaches_must_be_emulated(host, write, execute):
    source = """
        __device__ void pause() { asm volatile("nanosleep.u32 10;"); }
        __device__ float look_up(cudaTextureObject_t t) { return tex1D<float>(t, 0); }
        __global__ void other(cudaTextureObject_t t, float* x) { pause(); *x = look_up(t); }
        __global__ void k(int* x) { asm volatile("" ::: "memory"); *x = __CUDA_ARCH__; }"""
    assert execute(host, Build(write(source), "k"), np.zeros(1, np.int32)) == 900


def test_a_local_array_may_be_read_as_a_vector(host, write, execute):
    source = """
        __device__ __attribute__((noinline)) void copy(short* to, const short* from) { *(int*)to = *(const int*)from; }
        __global__ void k(short* x) { short local[3]; copy(local + 1, x); x[2] = local[1] + local[2]; }"""
    assert execute(host, Build(write(source), "k"), np.int16([3, 4, 0]))[2] == 7


@pytest.mark.parametrize(
    ("resources", "geometry", "message"),
    [
        (Resources(32, 0, 0), Geometry(ONE, (33, 32, 1)), "1056 threads"),
        (Resources(32, 0, 0), Geometry(ONE, (1, 1, 65)), "block of"),
        (Resources(32, 0, 0), Geometry((1, 65536, 1), ONE), "grid of"),
        (Resources(32, 0, 0, max_threads=128), Geometry(ONE, (160, 1, 1)), r"__launch_bounds__\(128\)"),
        (Resources(65, 0, 0), Geometry(ONE, (1024, 1, 1)), "registers"),
        (Resources(32, 0, 1024), Geometry(ONE, ONE, shared_bytes=226 * 1024 + 1), "shared memory"),
        (Resources(32, 0, 0), Geometry((9, 1, 1), (1024, 1, 1), cooperative=True), "cooperative"),
        (Resources(32, 0, 0), Geometry((2, 1, 1), ONE, cluster=(2, 1, 1)), "clusters"),
    ],
)
def test_a_launch_past_the_architectures_limits_is_not_supported(resources, geometry, message):
    check_geometry(host_facts("sm_90"), Resources(64, 0, 1024), Geometry(ONE, (1024, 1, 1), shared_bytes=226 * 1024))
    with pytest.raises(NotSupported, match=message):
        check_geometry(host_facts("sm_90"), resources, geometry)


@pytest.mark.gpu
def test_occupancy_is_the_gpus(gpu):
    stand_in = host_facts(gpu.facts.arch)
    for options in ((), ("-G",)):
        binary = compile_kernel(Build(KERNELS / "numbers.cu", "exact", options=options), gpu.facts)
        for threads in (32, 96, 250, 1024):
            for shared in (0, 7000, 40000):
                blocks = gpu.load(binary).resident_blocks(threads, shared) // gpu.facts.sm_count
                assert blocks_per_sm(stand_in, binary.resources, threads, shared) == blocks


def test_an_unknown_architecture_gets_the_nearest():
    assert host_facts("SM80").capability == (8, 0)
    with pytest.raises(ConfigError, match=r"device\.arch: sm_900 .* Did you mean sm_90"):
        host_facts("sm_900")


def test_more_memory_than_there_is_is_refused_and_freed_memory_returns(host):
    free = host.free_bytes()
    with pytest.raises(MemoryError):
        host.allocate(free + 1)
    pointer = host.allocate(1000)
    assert pointer % 256 == 0
    assert host.free_bytes() <= free - 1000
    host.free(pointer)
    assert host.free_bytes() == free


def test_a_broken_cxx_compiler_is_not_blamed_on_the_kernel(host, write, monkeypatch):
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(KernelbedError, match="cannot build the host runtime"):
        compile_kernel(Build(write("__global__ void k() {}"), "k"), host.facts)


def test_a_compiler_that_is_killed_gives_no_verdict_on_the_kernel(host, write, monkeypatch):
    script = write('#!/bin/sh\ncase "$*" in *kernel.cpp*) kill -9 $$;; esac\nexec g++ "$@" -O0', "cxx")
    script.chmod(0o755)
    monkeypatch.setenv("CXX", str(script))
    with pytest.raises(KernelbedError, match="did not finish") as error:
        compile_kernel(Build(write("__global__ void k() {}"), "k"), host.facts)
    assert not isinstance(error.value, NotSupported)


def test_a_missing_cxx_compiler_says_how_to_get_one(host, write, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(KernelbedError, match=r"no C\+\+ compiler was found\. Install g\+\+"):
        compile_kernel(Build(write("__global__ void k() {}"), "k"), host.facts)
