import triton
import triton.language as tl


@triton.jit
def _rmsnorm(x, weight, y, cols, eps, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * cols
    columns = tl.arange(0, BLOCK)
    inside = columns < cols
    row = tl.load(x + start + columns, inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / cols + eps)
    tl.store(y + start + columns, row * scale * tl.load(weight + columns, inside).to(tl.float32), inside)


def rmsnorm(x, weight, y, rows, cols, eps, warps):
    if not x.is_cuda:
        raise NotImplementedError("Triton needs a GPU")
    _rmsnorm[(rows,)](x, weight, y, cols, eps, BLOCK=triton.next_power_of_2(cols), num_warps=warps)
