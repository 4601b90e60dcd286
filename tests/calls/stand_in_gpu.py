"""Calls kernels through the real CUDA bindings, on a stand-in driver that the host device backs.

It shows what reaches the driver: arguments, streams and contexts. It says nothing of a real GPU's behaviour.
Usage: stand_in_gpu.py LIBCUDA GATHER_RESULTS
"""

import ctypes
import struct
import sys
import traceback
from ctypes import c_int, c_uint64, string_at
from dataclasses import replace

import numpy as np
from ml_dtypes import bfloat16

import kernelbed
from pipeline.calls import arrays
from pipeline.device.cuda import driver
from pipeline.device.cuda.device import CudaDevice
from pipeline.device.host.device import HostDevice, host_facts
from pipeline.device.protocol import Geometry, TensorMapSpec
from pipeline.subjects.python.arrays import Strided

HOST, PRIMARY, OTHER, CAPTURING = HostDevice(host_facts("sm_90")), 0x100, 0x200, 0x77
contexts, binaries, calls, graph = [OTHER], [], [], []
current_stream = 0


def give(address, value, kind=c_uint64):
    kind.from_address(address).value = value


def queued(name, stream, work):
    assert contexts[-1] == PRIMARY
    calls.append((name, stream))
    graph.append(work) if stream == CAPTURING else work()


def launch(config, function, arguments, _):
    *sizes, shared, stream, attributes, count = struct.unpack("7I4xQQI", string_at(config, 52))
    given = {c_int.from_address(at).value: at + 8 for at in range(attributes, attributes + 72 * count, 72)}
    cluster = struct.unpack("3I", string_at(given[4], 12)) if 4 in given else None
    binary = binaries[function - 1]
    values = [
        string_at(c_uint64.from_address(arguments + 8 * at).value, each.size)
        for at, each in enumerate(binary.parameters)
    ]
    geometry = Geometry(tuple(sizes[:3]), tuple(sizes[3:]), shared, cluster, 2 in given, 6 in given)
    queued("launch", stream, HOST.load(replace(binary, path=binary.code["ptx"])).bind(geometry, values))


def encode(to, kind, rank, pointer, extent, strides, box, steps, interleave, swizzle, *_):
    rank, kind, swizzle = (each & 0xFF for each in (rank, kind, swizzle))
    extent, strides = (struct.unpack(f"{n}Q", string_at(at, 8 * n)) for at, n in ((extent, rank), (strides, rank - 1)))
    box = struct.unpack(f"{rank}I", string_at(box, 4 * rank))
    spec = TensorMapSpec(pointer, f"u{8 << kind}", extent, strides, box, (0, 32, 64, 128)[swizzle], 0)
    ctypes.memmove(to, HOST.tensor_map(spec), 128)


def replace_address(tensor_map, pointer, *_):
    assert tensor_map % 64 == 0
    give(tensor_map, pointer)


def symbol(pointer, size, module, name, *_):
    binary = binaries[module - 1]
    kernel = HOST.load(replace(binary, path=binary.code["ptx"]))
    found = kernel.symbol(next(key for key, each in binary.lowered_symbols.items() if each == string_at(name).decode()))
    give(pointer, found[0]), give(size, found[1])


def allocate(pointer, nbytes, *_):
    assert contexts[-1] == PRIMARY
    calls.append(("allocate", None))
    give(pointer, block := HOST.allocate(nbytes))
    HOST.memset(block, 0xFF, nbytes)


FUNCTIONS = {
    **dict.fromkeys(("cuInit", "cuFuncSetAttribute", "cuModuleUnload"), lambda *_: None),
    "cuDeviceGet": lambda to, *_: give(to, 0, c_int),
    "cuDeviceGetAttribute": lambda to, *_: give(to, 0, c_int),
    "cuDevicePrimaryCtxRetain": lambda to, *_: give(to, PRIMARY),
    "cuCtxGetCurrent": lambda to, *_: give(to, contexts[-1]),
    "cuCtxSetCurrent": lambda context, *_: contexts.__setitem__(-1, context),
    "cuCtxPushCurrent": lambda context, *_: contexts.append(context),
    "cuCtxPopCurrent": lambda to, *_: give(to, contexts.pop()),
    "cuCtxSynchronize": lambda *_: calls.append(("synchronize", None)),
    "cuModuleLoadData": lambda to, *_: give(to, len(binaries)),
    "cuModuleGetFunction": lambda to, module, *_: give(to, module),
    "cuModuleGetGlobal": symbol,
    "cuFuncGetAttribute": lambda to, which, *_: give(to, 0 if which & 0xFF else 1024, c_int),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": lambda to, *_: give(to, 1, c_int),
    "cuOccupancyMaxActiveClusters": lambda to, *_: give(to, 2, c_int),
    "cuMemAlloc": allocate,
    "cuMemsetD8Async": lambda to, byte, n, stream, *_: queued("zero", stream, lambda: HOST.memset(to, byte & 0xFF, n)),
    "cuMemcpyDtoDAsync": lambda to, source, n, stream, *_: queued("copy", stream, lambda: HOST.copy(to, source, n)),
    "cuStreamIsCapturing": lambda stream, to, *_: give(to, stream == CAPTURING, c_int),
    "cuLaunchKernelEx": lambda *arguments: launch(*arguments[:4]),
    "cuTensorMapEncodeTiled": encode,
    "cuTensorMapReplaceAddress": replace_address,
    "cuGetErrorString": lambda _, to, *rest: give(to, ctypes.addressof(FAILED)),
}
FAILED = ctypes.create_string_buffer(b"the stand-in failed")


def exported(function):
    @ctypes.CFUNCTYPE(c_int, *[c_uint64] * 12)
    def call(*arguments):
        try:
            function(*arguments)
        except Exception:
            traceback.print_exc()
            return 1
        return 0

    return call


class Array:
    """In the stand-in GPU's memory. It is never freed, so a graph may go on using it."""

    __dlpack__ = None

    def __init__(self, layout):
        self.pointer = HOST.allocate(nbytes := arrays.span(layout))
        HOST.memset(self.pointer, 0xFF, nbytes)
        memory = np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(self.pointer))
        self.layout, steps = layout, [stride * layout.item.itemsize for stride in layout.strides]
        self.values = np.ndarray(layout.shape, layout.item, memory, 0, steps)


class Library(arrays.Library):
    name = "stand-in"
    signature, pointer = staticmethod(lambda array: array.layout), staticmethod(lambda array: array.pointer)

    def describe(self, name, array):
        return arrays.Described(array.layout.item.name, *array.layout[:2], 0)

    def maker(self, name, like, layout):
        return lambda: Array(layout)

    def stream(self, gpu):
        return lambda: current_stream


def whole(*shape, dtype=np.float32, order="C"):
    values = np.asarray(DRAW.integers(-1, 2, shape).astype(np.float32).astype(dtype), order=order)
    array = Array(Strided(shape, tuple(stride // values.itemsize for stride in values.strides), values.dtype))
    array.values[...] = values
    return array


def check(call, make, expected):
    """Cold, warm on new arrays, on another stream, in the primary context, and as a graph."""
    global current_stream
    for turn, current_stream in enumerate((0, 0, 0x55, 0x55, CAPTURING)):
        contexts[:] = before = [PRIMARY if turn == 3 else OTHER]
        calls.clear(), graph.clear()
        result = call(*(inputs := make()))
        for _ in range(2 * (current_stream == CAPTURING)):
            inputs[0].values[...] = make()[0].values
            for work in graph:
                work()
        assert np.array_equal(result.values, expected(*(each.values.astype(float) for each in inputs)))
        assert contexts == before
        assert {stream for name, stream in calls if turn not in (0, 2) or name != "allocate"} == {current_stream}, calls
    return [name for name, _ in calls]


DRAW = np.random.default_rng(0)
POINTERS = {name.encode(): exported(function) for name, function in FUNCTIONS.items()}
look_up = ctypes.CFUNCTYPE(c_uint64, ctypes.c_char_p)(
    lambda name: ctypes.cast(POINTERS[name], ctypes.c_void_p).value if name in POINTERS else 0
)
ctypes.c_void_p.in_dll(ctypes.CDLL(sys.argv[1]), "look_up").value = ctypes.cast(look_up, ctypes.c_void_p).value
driver.survey = lambda: driver.Survey((replace(HOST.facts, kind="cuda", name="stand-in"),))
load = CudaDevice.load
CudaDevice.load = lambda device, binary: binaries.append(binary) or load(device, binary)
arrays.LIBRARIES[Array] = Library()

for m, n, k in ((130, 136, 64), (8, 16, 8192)):
    steps = check(
        lambda a, b: kernelbed.matmul(a, b, dtype="f32"),
        lambda: (whole(m, k, dtype=bfloat16), whole(k, n, dtype=bfloat16, order="F")),  # noqa: B023
        np.matmul,
    )
    print(*steps)
gather = kernelbed.load(sys.argv[2])
print(
    *check(
        lambda x, other, weights: gather(x=x, in_=other, weights=weights),
        lambda: (whole(24), whole(20), whole(4)),
        lambda x, other, weights: 3 * x[4:] + other * np.resize(weights, 20) + 1.5,
    )
)
