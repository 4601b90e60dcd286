"""A Llama MLP block through kernelbed.matmul, with SwiGLU fused into the first GEMM.

python kernels/examples/llama_mlp.py checks it: at Llama-3-8B's size on a GPU, and at a small one without.
"""

import torch

import kernelbed

HIDDEN, INTERMEDIATE = 4096, 14336


class Mlp(torch.nn.Module):
    def __init__(self, hidden: int, intermediate: int) -> None:
        super().__init__()
        self.gate_up = torch.nn.Linear(hidden, 2 * intermediate, bias=False)  # the gate's rows, and then the value's
        self.down = torch.nn.Linear(intermediate, hidden, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = kernelbed.matmul(x, self.gate_up.weight.T, activation="silu", gated=True)
        return kernelbed.matmul(hidden, self.down.weight.T)

    def eager(self, x: torch.Tensor) -> torch.Tensor:
        gate, up = self.gate_up(x).chunk(2, dim=-1)
        return self.down(torch.nn.functional.silu(gate) * up)

    def allowance_used(self, x: torch.Tensor, y: torch.Tensor) -> float:
        """The largest share of its allowance by which y differs from eager's.

        Eager rounds the gate, the value, silu and their product to bf16, and we the product alone. Those errors are
        independent, so in the second GEMM they add as a root of squares. Each result is then rounded once more.
        """
        gate, up = self.gate_up(x).float().chunk(2, dim=-1)
        size = (torch.nn.functional.silu(gate).abs() + gate.abs()) * up.abs()  # silu's slope is about 1 at most
        spread = (size.square() @ self.down.weight.float().square().T).sqrt()
        expected, rounding = self.eager(x).float(), torch.finfo(x.dtype).eps / 2
        return float(((y - expected).abs() / (rounding * (8 * spread + 2 * expected.abs()))).max())


if __name__ == "__main__":
    device, sizes = ("cuda", (HIDDEN, INTERMEDIATE)) if torch.cuda.is_available() else ("cpu", (128, 448))
    torch.manual_seed(0)
    with torch.inference_mode():
        block = Mlp(*sizes).to(device, torch.bfloat16)
        for tokens in (1, 16, 100):
            x = torch.randn(tokens, sizes[0], device=device, dtype=torch.bfloat16)
            used = block.allowance_used(x, block(x))
            print(f"{tokens} tokens on {device}: {used:.0%} of the allowance")
            if not used <= 1:
                raise SystemExit("it differs from eager PyTorch")
