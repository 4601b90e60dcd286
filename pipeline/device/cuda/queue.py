"""A GPU that works on a caller's memory and streams, and leaves the caller's context as it was."""

import ctypes
import threading
from collections.abc import Callable, Sequence

from cuda.bindings import driver as cu

from pipeline.device.cuda.device import CudaDevice, CudaKernel
from pipeline.device.cuda.driver import check
from pipeline.device.protocol import Addresses, Device, DeviceFacts, Geometry, Kernel


class CudaQueue:
    def __init__(self, facts: DeviceFacts) -> None:
        self._context = check(cu.cuDevicePrimaryCtxRetain(check(cu.cuDeviceGet(facts.ordinal))))
        self._handle, self._lock = int(self._context), threading.RLock()
        check(cu.cuCtxPushCurrent(self._context))
        try:
            self.device: Device = CudaDevice(facts)
        finally:
            cu.cuCtxPopCurrent()

    def run(
        self, work: Callable[[Addresses, int], None], pointers: Addresses, spans: Sequence[int], stream: int
    ) -> None:
        with self._lock:
            if int(cu.cuCtxGetCurrent()[1]) == self._handle:
                return work(pointers, stream)
            check(cu.cuCtxPushCurrent(self._context))
            try:
                work(pointers, stream)
            finally:
                cu.cuCtxPopCurrent()

    def launcher(self, kernel: Kernel, geometry: Geometry, arguments: Sequence[memoryview]) -> Callable[[int], None]:
        assert isinstance(kernel, CudaKernel)
        config, function = kernel.launch_config(geometry)
        addresses = (ctypes.c_void_p * len(arguments))(*map(_address, arguments))
        first, latest, start = ctypes.addressof(addresses), 0, cu.cuLaunchKernelEx

        def launch(stream: int, _keep_alive: object = (addresses, arguments)) -> None:
            nonlocal latest
            if stream != latest:
                config.hStream, latest = cu.CUstream(stream), stream
            if (result := start(config, function, first, 0))[0]:
                check(result)

        return launch

    def map_mover(self, tensor_map: memoryview) -> Callable[[int], None]:
        in_place = cu.CUtensorMap(_ptr=_address(tensor_map))
        return lambda pointer: check(cu.cuTensorMapReplaceAddress(in_place, pointer))

    def zero(self, pointer: int, nbytes: int, stream: int) -> None:
        check(cu.cuMemsetD8Async(pointer, 0, nbytes, stream))

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        check(cu.cuMemcpyDtoDAsync(destination, source, nbytes, stream))

    def is_capturing(self, stream: int) -> bool:
        return bool(stream and check(cu.cuStreamIsCapturing(stream)))


def _address(memory: memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
