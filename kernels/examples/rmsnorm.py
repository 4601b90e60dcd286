from functools import cache

import torch


def eager(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps) * weight).to(x.dtype)


def fused(x, weight, eps):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


def compiled(x, weight, eps):
    if not x.is_cuda:
        raise NotImplementedError("torch.compile is raced only on a GPU")
    return _compiled()(x, weight, eps)


@cache
def _compiled():
    return torch.compile(eager)
