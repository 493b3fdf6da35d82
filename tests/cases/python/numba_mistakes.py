"""Numba's kernels are checked at their Python lines, with nothing set."""

import os
from typing import Any

import numpy as np
from numba import cuda

FIXED = bool(os.environ["FIXED"])


@cuda.jit
def reverse(values: Any, count: int) -> None:
    tile = cuda.shared.array(64, np.float32)
    me = cuda.threadIdx.x
    tile[me] = me  # BUG: race
    if FIXED:
        cuda.syncthreads()
    if me < count:
        values[me] = tile[63 - me]  # BUG: race, out-of-bounds  # MAYBE: uninitialized


@cuda.jit
def rotate(values: Any) -> None:
    me = cuda.grid(1)
    taken = values[(me + 1) % 60]
    cuda.cg.this_grid().sync()
    values[me] = cuda.fp16.habs(np.float16(taken))


values = cuda.device_array(60, np.float32)
reverse[1, 64](values, 60 if FIXED else 64)
rotate[3, 20](values)
print("ok" if values.copy_to_host()[0] == 62 else "wrong")
