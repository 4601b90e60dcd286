"""References for the kernels of ../faults, as a PyTorch user would write them."""

import torch


def attention(s, v):
    return torch.softmax(s.float(), dim=1) @ v.float()


def rope(x, n, D):
    steps = torch.arange(D // 2, device=x.device)
    angles = torch.outer(torch.arange(n, device=x.device), 10000.0 ** (-2 * steps / D))
    return torch.view_as_real(torch.view_as_complex(x) * torch.polar(torch.ones_like(angles), angles))


def quantize(x):
    return (x / (x.abs().amax(dim=1, keepdim=True) / 127)).round()


def total(x):
    return x.sum()


def add_integers(x):
    return x + 2**60
