"""Subjects for twice.yaml that need a GPU."""

import time

import cupy
import numpy as np
import torch
import triton
import triton.language as tl


@triton.jit
def _twice(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)


_tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], ["n"])(_twice)
_raw = cupy.RawKernel('extern "C" __global__ void k(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }', "k")


def with_triton(x, y, extra=0, block=64):
    return _twice[(1,)](x, y, x.numel() + extra, BLOCK=block)


def autotuned(x, y):
    _tuned[(1,)](x, y, x.numel())


def faults(x, y):
    _raw((1,), (1,), (np.uint64(8), np.uint64(8)))
    torch.cuda.synchronize()


def dawdles(x):
    time.sleep(0.02)
    return x + x


def backward(x):
    leaf = x.detach().requires_grad_()
    return torch.autograd.grad(leaf.square().sum(), leaf)


def reads_back(x):
    time.sleep(0.02)
    return x * (2 + 0 * x.sum().item())


def on_the_default_stream(x, y):
    time.sleep(0.02)
    _raw((1,), (x.numel(),), (np.uint64(x.data_ptr()), np.uint64(y.data_ptr())))


def on_a_stream_of_its_own(x, y):
    time.sleep(0.02)
    with cupy.cuda.Stream(non_blocking=True):
        _raw((1,), (x.numel(),), (np.uint64(x.data_ptr()), np.uint64(y.data_ptr())))


def uploads(x):
    time.sleep(0.02)
    return x * torch.tensor([2.0]).to(x.device, non_blocking=True)


def draws(x):
    time.sleep(0.02)
    return 2 * x + 0 * torch.rand_like(x)
