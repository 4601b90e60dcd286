"""A GPU, through the driver API. All work goes on the default stream, which orders it with copies and libraries."""

import ctypes
import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
from cuda.bindings import driver as cu

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Binary
from pipeline.device.cuda.driver import attribute, check
from pipeline.device.cuda.tma import encode_tensor_map
from pipeline.device.launch import GATE_BUILD, MAX_BLOCK, MAX_GRID, Dim3
from pipeline.device.protocol import DeviceFacts, Geometry, TensorMapSpec, Work, launches_block
from pipeline.errors import NotSupported

STREAM = cu.CUstream(0)
_KERNELS_KEPT = 256
_SAMPLES_PER_GATE = 8
_GATE_PATIENCE_NS = 100_000_000
_PORTABLE_CLUSTER = 8
_MEMINFO = Path("/proc/meminfo")

_Function = cu.CUfunction_attribute
_Launch = cu.CUlaunchAttributeID


class CudaKernel:
    def __init__(self, binary: Binary, facts: DeviceFacts) -> None:
        self._binary, self._facts = binary, facts
        self._module = check(cu.cuModuleLoadData(binary.path.read_bytes()))
        self._function = check(cu.cuModuleGetFunction(self._module, binary.lowered_name.encode()))
        self._max_threads = self._attribute(_Function.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        self._static_shared = self._attribute(_Function.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        self._dynamic_shared = self._attribute(_Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)

    def __del__(self, unload=cu.cuModuleUnload, wait=cu.cuCtxSynchronize) -> None:  # type: ignore[no-untyped-def]
        # The defaults outlive this module's globals at exit. A launch may still be running.
        if hasattr(self, "_module"):
            wait()
            unload(self._module)

    def best_block(self, shared_bytes: int) -> int:
        self._allow_shared(shared_bytes)
        return check(cu.cuOccupancyMaxPotentialBlockSize(self._function, 0, shared_bytes, 0))[1]

    def resident_blocks(self, threads: int, shared_bytes: int, cluster: Dim3 | None = None) -> int:
        self._check_threads(threads)
        if cluster and math.prod(cluster) > 1:
            config = self._configure(Geometry(cluster, (threads, 1, 1), shared_bytes, cluster))
            return check(cu.cuOccupancyMaxActiveClusters(self._function, config)) * math.prod(cluster)
        self._allow_shared(shared_bytes)
        per_sm = check(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(self._function, threads, shared_bytes))
        return per_sm * self._facts.sm_count

    def symbol(self, name: str) -> tuple[int, int]:
        pointer, size = check(cu.cuModuleGetGlobal(self._module, self._binary.lowered_symbols[name].encode()))
        return int(pointer), size

    def launch_config(self, geometry: Geometry) -> tuple[cu.CUlaunchConfig, cu.CUfunction]:
        self._check_threads(math.prod(geometry.block))
        for name, sizes, limits in (("grid", geometry.grid, MAX_GRID), ("block", geometry.block, MAX_BLOCK)):
            if sizes[0] > limits[0] or sizes[1] > limits[1] or sizes[2] > limits[2]:
                raise NotSupported(f"a {name} of {sizes} exceeds the device's limit of {limits}")
        return self._configure(geometry), self._function

    def bind(self, geometry: Geometry, arguments: Sequence[bytes]) -> Work:
        config, _ = self.launch_config(geometry)
        values = [ctypes.create_string_buffer(argument, len(argument)) for argument in arguments]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))

        def launch(_keep_alive: object = values) -> None:
            check(cu.cuLaunchKernelEx(config, self._function, ctypes.addressof(addresses), 0))

        return launch

    def _attribute(self, which: cu.CUfunction_attribute) -> int:
        return check(cu.cuFuncGetAttribute(which, self._function))

    def _check_threads(self, threads: int) -> None:
        if threads > self._max_threads:
            raise NotSupported(
                f"a block of {threads} threads exceeds this kernel's limit of {self._max_threads}, "
                f"set by the device, its launch bounds and its {self._binary.resources.registers} registers a thread"
            )

    def _allow_shared(self, dynamic: int) -> None:
        if dynamic <= self._dynamic_shared:
            return
        needed, limit = dynamic + self._static_shared, self._facts.shared_bytes_per_block
        if needed > limit:
            raise NotSupported(f"{needed} bytes of shared memory exceed the device's {limit} a block")
        check(cu.cuFuncSetAttribute(self._function, _Function.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic))
        self._dynamic_shared = dynamic

    def _configure(self, geometry: Geometry) -> cu.CUlaunchConfig:
        self._allow_shared(geometry.shared_bytes)
        config = cu.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = geometry.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = geometry.block
        config.sharedMemBytes, config.hStream = geometry.shared_bytes, STREAM
        attributes = []

        def add(identifier: cu.CUlaunchAttributeID) -> cu.CUlaunchAttributeValue:
            attributes.append(cu.CUlaunchAttribute())
            attributes[-1].id = identifier
            return attributes[-1].value

        if geometry.cluster and math.prod(geometry.cluster) > 1:
            if self._facts.capability < (9, 0):
                raise NotSupported("clusters need compute capability 9.0 or later")
            if math.prod(geometry.cluster) > _PORTABLE_CLUSTER:
                check(
                    cu.cuFuncSetAttribute(
                        self._function, _Function.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1
                    )
                )
            size = add(_Launch.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim
            size.x, size.y, size.z = geometry.cluster
        if geometry.cooperative:
            add(_Launch.CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1
        if geometry.overlap and self._facts.capability >= (9, 0):
            add(
                _Launch.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            ).programmaticStreamSerializationAllowed = 1
        if attributes:
            config.attrs, config.numAttrs = attributes, len(attributes)
        return config


class CudaDevice:
    def __init__(self, facts: DeviceFacts) -> None:
        self.facts = facts
        check(cu.cuInit(0))
        device = check(cu.cuDeviceGet(facts.ordinal))
        check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(device))))
        self._shares_memory = attribute(device, "INTEGRATED")
        self._kernels: dict[str, CudaKernel] = {}
        self._events: list[tuple[cu.CUevent, cu.CUevent]] = []
        self._tickets = count(1)
        self._waiting = 0  # the ticket of the gate that is closed

    def allocate(self, nbytes: int) -> int:
        return int(check(cu.cuMemAlloc(max(nbytes, 1))))

    def free(self, pointer: int) -> None:
        self.synchronize()
        check(cu.cuMemFree(pointer))

    def free_bytes(self) -> int:
        # Of memory that is the CPU's too, the driver leaves out the file cache, which the system would give up.
        if self._shares_memory and (available := re.search(r"MemAvailable: *(\d+) kB", _MEMINFO.read_text())):
            return int(available[1]) << 10
        return check(cu.cuMemGetInfo())[0]

    def upload(self, pointer: int, data: np.ndarray) -> None:
        if data.nbytes:
            check(cu.cuMemcpyHtoD(pointer, data.ctypes.data, data.nbytes))

    def download(self, pointer: int, nbytes: int) -> np.ndarray:
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            check(cu.cuMemcpyDtoH(data.ctypes.data, pointer, nbytes))
        return data

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        if nbytes:
            check(cu.cuMemcpyDtoDAsync(destination, source, nbytes, STREAM))

    def memset(self, pointer: int, byte: int, nbytes: int) -> None:
        if nbytes:
            check(cu.cuMemsetD8Async(pointer, byte, nbytes, STREAM))

    def load(self, binary: Binary) -> CudaKernel:
        kernel = self._kernels.pop(binary.key, None) or CudaKernel(binary, self.facts)
        self._kernels[binary.key] = kernel
        if len(self._kernels) > _KERNELS_KEPT:
            del self._kernels[next(iter(self._kernels))]
        return kernel

    def tensor_map(self, spec: TensorMapSpec) -> bytes:
        return encode_tensor_map(spec, self.facts)

    def synchronize(self) -> None:
        self._open_gate()
        check(cu.cuStreamSynchronize(STREAM))

    def time(self, samples: Sequence[tuple[Work, Work]]) -> list[float]:
        while len(self._events) < len(samples):
            self._events.append((check(cu.cuEventCreate(0)), check(cu.cuEventCreate(0))))
        timed = list(zip(samples, self._events, strict=False))
        try:
            for index, ((prepare, work), (start, stop)) in enumerate(timed):
                if index % _SAMPLES_PER_GATE == 0 or not self._waiting:  # a sample that synchronizes opens the gate
                    self._open_gate()
                    self._close_gate()
                prepare()
                check(cu.cuEventRecord(start, STREAM))
                work()
                check(cu.cuEventRecord(stop, STREAM))
        finally:
            self._open_gate()
        self.synchronize()
        return [check(cu.cuEventElapsedTime(start, stop)) for _, (start, stop) in timed]

    @cached_property
    def _opened(self) -> ctypes.c_uint64:
        """The last ticket let through, in host memory that the gate kernel watches."""
        opened = ctypes.c_uint64.from_address(check(cu.cuMemHostAlloc(8, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
        opened.value = 0
        return opened

    @cached_property
    def _gate(self) -> CudaKernel:
        return self.load(compile_kernel(GATE_BUILD, self.facts))

    def _open_gate(self) -> None:
        if self._waiting:
            self._opened.value, self._waiting = self._waiting, 0

    def _close_gate(self) -> None:
        ticket = next(self._tickets)
        if not launches_block():
            arguments = (ctypes.addressof(self._opened), ticket, _GATE_PATIENCE_NS)
            self._gate.bind(Geometry((1, 1, 1), (1, 1, 1)), [value.to_bytes(8, "little") for value in arguments])()
        self._waiting = ticket
