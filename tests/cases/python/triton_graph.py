"""A graph goes on using tensors that its capture has freed, and has their bounds."""
# needs: torch
# devices: gpu

import os

import torch
import triton
import triton.language as tl


@triton.jit
def increment(x: tl.tensor, out: tl.tensor, n: int) -> None:
    at = tl.arange(0, 256)
    tl.store(out + at, tl.load(x + at, at < 100, 0) + 1, at < n)  # BUG: out-of-bounds


def incremented(x: torch.Tensor, n: int = 100) -> torch.Tensor:
    out = torch.empty_like(x)
    increment[(1,)](x, out, n)
    return out


x = torch.zeros(100).cuda()
for n in (100, 101):
    increment[(1,)](x, torch.empty(101, device="cuda"), n)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = incremented(incremented(incremented(x), 100 if os.environ["FIXED"] else 101))
graph.replay()
graph.replay()
print("ok" if incremented(result).cpu().sum() == 400 else "wrong")
