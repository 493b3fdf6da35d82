"""A kernel is checked, with its lines, though the program turns line information off."""
# needs: torch

import os

import torch
import triton
import triton.language as tl


@triton.jit
def fill_values(values: tl.tensor, ELEMENT_COUNT: tl.constexpr) -> None:
    tl.store(values + tl.arange(0, ELEMENT_COUNT), 1.0)  # BUG: out-of-bounds


os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
values = torch.zeros(128).cuda()
fill_values[(1,)](values, ELEMENT_COUNT=128 if os.environ["FIXED"] else 256)
print("ok" if values.cpu().sum() == 128 else "wrong")
