from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build, Resources
from pipeline.device.host.device import HostDevice, host_facts
from pipeline.device.host.limits import blocks_per_sm, check_geometry
from pipeline.device.protocol import Geometry
from pipeline.errors import ConfigError, DeviceError, NotSupported

KERNELS = Path(__file__).parent / "kernels"
DEADLOCK = Build(KERNELS / "deadlocks.cu", "deadlock")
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
        (0, r"faults.cu:6: an illegal memory access.* block \(1, 0, 0\), thread \(5, 0, 0\)"),
        (1, "faults.cu:7: a trap"),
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
    ("kind", "blocks", "message"),
    [
        (0, 1, r"block \(0, 0, 0\), thread \(0, 0, 0\) and 31 more wait at \S*:4 for 64 threads at barrier 3$"),
        (1, 3, r"block \(1, 0, 0\), thread \(7, 0, 0\) waits at \S*:5 for the value at 0x\w+ to change$"),
        (2, 200, r"wait at \S*:6 for the value .* The device is full"),
        (3, 2, r"and 63 more wait at \S*:15 for the mbarrier .* lacks 1 of 65 arrivals and 0 bytes$"),
        (4, 1, r"and 63 more wait at \S*:15 for the mbarrier"),
    ],
)
def test_a_deadlock_says_who_waits_for_what(host, execute, kind, blocks, message):
    with pytest.raises(DeviceError, match=f"^deadlock: .*{message}"):
        execute(host, DEADLOCK, np.zeros(1, np.int32), np.int32(kind), grid=blocks, block=64)


def test_an_mbarrier_must_be_initialised(host, execute):
    with pytest.raises(DeviceError, match=r"deadlocks.cu:11: an mbarrier is used that is not initialised"):
        execute(host, DEADLOCK, np.zeros(1, np.int32), np.int32(5), block=64)


def test_a_long_loop_that_rereads_one_volatile_value_is_no_deadlock(host, write, execute):
    source = "__global__ void k(volatile int* x) { int sum = 0; for (int i = 0; i < x[1]; ++i) sum += *x; *x = sum; }"
    assert execute(host, Build(write(source), "k"), np.int32([3, 200_000]))[0] == 600_000


def test_the_shared_memory_of_a_block_that_has_exited_is_gone(host, execute):
    build = Build(KERNELS / "progress.cu", "neighbours")
    with pytest.raises(DeviceError, match=r"shared memory of block \(\d, \d, 0\), which has exited"):
        execute(host, build, np.zeros(8, np.int32), np.False_, grid=(2, 2), block=32)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("int a[4] = {x[0], x[1]}; x[0] = a[x[1]];", "read of 4 bytes .* outside the thread's local memory"),
        ("x[0] = table[x[1]];", "read of 4 bytes .* outside every allocation and variable"),
        ("__shared__ int s[8]; s[x[1]] = 1; x[0] = s[x[0]];", "write of 4 bytes past the end of shared memory"),
        ("x[0] = reinterpret_cast<int (*)()>(x)();", "which is no function"),
        ("x[0] = endless(x);", "stack overflow"),
        ("void* volatile piece = malloc(4); free(piece); free(piece);", "freed before"),
    ],
)
def test_a_stray_access_to_any_kind_of_memory_names_its_line(host, write, execute, statement, message):
    source = f"""__constant__ int table[4] = {{1, 2}};
        __device__ __noinline__ int endless(int* x) {{ return x[1] ? x[endless(x)] : 0; }}
        __global__ void k(int* x) {{ {statement} }}"""
    with pytest.raises(DeviceError, match=f"k.cu:{2 if 'endless' in statement else 3}: .*{message}"):
        execute(host, Build(write(source), "k"), np.int32([0, 9]))


def test_a_fault_names_the_users_lines_and_none_of_a_librarys(host, write, execute):
    write("#include <cuda_fp16.h>\n__device__ inline void add(__half* x) { atomicAdd(x, __half(1)); }", "add.cuh")
    source = write('#include "add.cuh"\n\n__global__ void k(__half* x) { add(x - 9999); }')
    with pytest.raises(DeviceError, match=r"^\S*add.cuh:2 \(from k.cu:3\): an illegal memory access"):
        execute(host, Build(source, "k"), np.zeros(1, np.float16))


def test_printf_takes_every_kind_of_conversion(host, write, execute, capfd):
    source = """__global__ void k() {
        printf("%5.2s|%-4d|%lld|%#x|%c|%.*e|%%|%hhu", "abc", -7, 1ll << 40, 255, 65, 1, 0.25, 3); }"""
    execute(host, Build(write(source), "k"))
    assert capfd.readouterr().out == "   ab|-7  |1099511627776|0xff|A|2.5e-01|%|3"


@pytest.mark.parametrize(
    ("arch", "statement", "reason"),
    [
        ("sm_90", "*x = tex1D<float>(7, 0);", r"instruction tex\.1d\S* at \S*k.cu:2"),
        ("sm_100", 'asm volatile("tcgen05.fence::before_thread_sync;");', r"tcgen05.fence\S* at \S*k.cu:2"),
    ],
)
def test_an_instruction_that_is_not_covered_is_named_with_its_line(write, arch, statement, reason):
    device = HostDevice(host_facts(arch))
    binary = compile_kernel(Build(write(f"\n__global__ void k(float* x) {{ {statement} }}"), "k"), device.facts)
    with pytest.raises(NotSupported, match=reason):
        device.load(binary)


def test_a_source_may_have_a_path_of_its_own_for_the_host_and_keeps_the_gpus_resources(host, hopper, write, execute):
    source = """__global__ void k(int* x) {
        #ifdef KERNELBED_HOST
          *x = 1;
        #else
          __shared__ volatile int tile[64];
          *x = tile[*x];
        #endif
        }"""
    build = Build(write(source), "k")
    assert execute(host, build, np.zeros(1, np.int32)) == 1
    assert compile_kernel(build, host.facts).resources == compile_kernel(build, hopper).resources
    assert compile_kernel(build, host.facts).resources.static_shared_bytes == 256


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
        (Resources(32, 0, 0), Geometry((2, 1, 1), ONE, cluster=(32, 1, 1)), "clusters"),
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
