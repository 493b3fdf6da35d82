"""A dropped mask overwrites the next tensor of PyTorch's pool, and a new tensor holds nothing."""
# needs: torch

import os

import torch
import triton
import triton.language as tl


@triton.jit
def double(x: tl.tensor, out: tl.tensor, n: int, MASKED: tl.constexpr) -> None:
    at = tl.arange(0, 512)
    result = 2 * tl.load(x + at, at < n, 0)  # MAYBE: uninitialized
    if MASKED:
        tl.store(out + at, result, at < n)  # BUG: uninitialized
    else:
        tl.store(out + at, result)  # BUG: out-of-bounds


fixed = bool(os.environ["FIXED"])
x = torch.ones(128).cuda()
out = torch.empty_like(x)
neighbour = torch.ones(128).cuda()
double[(1,)](x, out, 128, fixed)
is_right = out.cpu().sum() == 256 and neighbour.cpu().sum() == 128
del out
recycled = torch.empty_like(x)
double[(1,)](x if fixed else recycled, neighbour, 128, True)
print("ok" if is_right and neighbour.cpu().sum() == 256 else "wrong")
