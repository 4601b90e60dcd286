import triton
import triton.language as tl


@triton.jit
def _swiglu(gate, up, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    g = tl.load(gate + at, inside).to(tl.float32)
    tl.store(y + at, g * tl.sigmoid(g) * tl.load(up + at, inside).to(tl.float32), inside)


def swiglu(gate, up, y, n, block, warps):
    if not y.is_cuda:
        raise NotImplementedError("Triton needs a GPU")
    _swiglu[(triton.cdiv(n, block),)](gate, up, y, n, BLOCK=block, num_warps=warps)
