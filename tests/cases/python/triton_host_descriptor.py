"""Tensor descriptors that the host encodes, and passes as kernel parameters."""
# needs: torch

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def double_tile(source: tl.tensor_descriptor, destination: tl.tensor_descriptor) -> None:
    destination.store([0, 0], 2 * source.load([0, 0]))


tensors = torch.ones(32, 32).cuda(), torch.zeros(32, 32).cuda()
double_tile[(1,)](*(TensorDescriptor.from_tensor(tensor, [32, 32]) for tensor in tensors))
print("ok" if tensors[1].cpu().sum() == 2048 else "wrong")
