"""Recording what a library queues on a stream, to queue it again without the library."""

import gc

from cuda.bindings import driver as cu

from pipeline.device.cuda.device import STREAM
from pipeline.device.cuda.driver import check
from pipeline.device.protocol import Work

_Node = cu.CUgraphNodeType
_Launch = cu.CUlaunchAttributeID
_ATTRIBUTES = (
    _Launch.CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
    _Launch.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
    _Launch.CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
)


class NotCaptured(Exception):
    """Why the work cannot be repeated from a graph."""


def blocking_stream() -> int:
    """While it is captured, work sent to the default stream is an error, and so cannot be left out unseen."""
    return int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_DEFAULT)))


def run_alone(work: Work) -> None:
    """For work that may use any stream."""
    check(cu.cuCtxSynchronize())
    try:
        work()
    finally:
        check(cu.cuCtxSynchronize())  # a fault is the cause of whatever was raised, and costs the context


class Recording:
    """Calling it queues on the bed's stream all that `work` queued on `stream`, at the same addresses."""

    def __init__(self, stream: int, work: Work, memory: object) -> None:
        self._memory, self._graph, self._executable = memory, None, None
        check(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        gc.disable()  # a finalizer may wait for the device, which ends a capture
        try:
            work()
        finally:
            gc.enable()
            status, graph = cu.cuStreamEndCapture(stream)
            self._graph = None if status else graph
        if status:
            raise NotCaptured(cu.cuGetErrorString(status)[1].decode())
        if not (count := check(cu.cuGraphGetNodes(graph))[1]):
            raise NotCaptured("it queued nothing on the current stream")
        nodes = check(cu.cuGraphGetNodes(graph, count))[0]
        kinds = [check(cu.cuGraphNodeGetType(node)) for node in nodes]
        copies = (node for node, kind in zip(nodes, kinds, strict=True) if kind == _Node.CU_GRAPH_NODE_TYPE_MEMCPY)
        if any(map(_touches_host, copies)):
            raise NotCaptured("it copies to or from host memory, which may be gone by the next launch")
        self._executable = check(cu.cuGraphInstantiate(graph, 0))
        self._kernel = _as_launch(nodes[0]) if kinds == [_Node.CU_GRAPH_NODE_TYPE_KERNEL] else None

    def __call__(self) -> None:
        if self._kernel:
            check(cu.cuLaunchKernelEx(*self._kernel))
        else:
            check(cu.cuGraphLaunch(self._executable, STREAM))

    def __del__(self, cu=cu) -> None:  # type: ignore[no-untyped-def]
        cu.cuCtxSynchronize()  # a launch may still be running; the default outlives this module's globals at exit
        if self._executable:
            cu.cuGraphExecDestroy(self._executable)
        if self._graph:
            cu.cuGraphDestroy(self._graph)


def _touches_host(node: cu.CUgraphNode) -> bool:
    copy = check(cu.cuGraphMemcpyNodeGetParams(node))
    return cu.CUmemorytype.CU_MEMORYTYPE_HOST in (copy.srcMemoryType, copy.dstMemoryType)


def _as_launch(node: cu.CUgraphNode) -> tuple[object, ...]:
    """A lone kernel is launched as the bed's own are, so that both pay the same fixed cost."""
    kernel, config = check(cu.cuGraphKernelNodeGetParams(node)), cu.CUlaunchConfig()
    for field in (*(f"{part}Dim{axis}" for part in ("grid", "block") for axis in "XYZ"), "sharedMemBytes"):
        setattr(config, field, getattr(kernel, field))
    attributes = []
    for identifier in _ATTRIBUTES:
        status, value = cu.cuGraphKernelNodeGetAttribute(node, identifier)
        if not status and value.cooperative:  # the union's first word, which is 0 for each one's default
            attributes.append(cu.CUlaunchAttribute())
            attributes[-1].id, attributes[-1].value = identifier, value
    config.hStream, config.attrs, config.numAttrs = STREAM, attributes, len(attributes)
    # `kernel.func` only points into `kernel`, so it is copied. The arguments belong to the graph.
    return config, cu.CUfunction(int(kernel.func)), kernel.kernelParams, kernel.extra
