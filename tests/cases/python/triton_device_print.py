"""`tl.device_print` passes its arguments through local memory with 32-bit addresses."""
# needs: torch

import ctypes
import os
import tempfile

import torch
import triton
import triton.language as tl


@triton.jit
def print_value(values: tl.tensor) -> None:
    tl.device_print("value", tl.load(values))


with tempfile.TemporaryFile() as output:
    original_stdout = os.dup(1)
    os.dup2(output.fileno(), 1)
    print_value[(1,)](torch.full((1,), 7.0).cuda(), num_warps=1)
    torch.cuda.synchronize()
    ctypes.CDLL(None).fflush(None)
    os.dup2(original_stdout, 1)
    output.seek(0)
    print("ok" if b"value: 7.000000" in output.read() else "wrong")
