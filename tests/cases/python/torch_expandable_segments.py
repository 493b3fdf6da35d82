"""PyTorch finds the device through NVML before it maps an expandable segment."""
# needs: torch

import os

import torch
import triton
import triton.language as tl


@triton.jit
def double_values(values: tl.tensor, ELEMENT_COUNT: tl.constexpr) -> None:
    indices = tl.arange(0, ELEMENT_COUNT)
    tl.store(values + indices, 2 * tl.load(values + indices))


os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
values = torch.ones(128).cuda()
double_values[(1,)](values, ELEMENT_COUNT=128)
is_expandable = torch.cuda.memory_snapshot()[0]["is_expandable"]
print("ok" if is_expandable and values.cpu().sum() == 256 else "wrong")
