import torch


def eager(gate, up):
    return torch.nn.functional.silu(gate) * up
