"""An array has exact bounds, though CuPy's pool puts the next one just behind it."""

import os

import cupy as cp

SOURCE = """extern "C" __global__ void fill(float *out) {
#line 9 "cupy_neighbour.py"
  out[threadIdx.x] = 1; }"""  # BUG: out-of-bounds

cp.empty(4096, cp.float32)
first, second = cp.empty(128, cp.float32), cp.zeros(128, cp.float32)
cp.RawKernel(SOURCE, "fill")((1,), (128 if os.environ["FIXED"] else 300,), (first,))
print("ok" if ((first * 2).get().sum(), second.get().sum()) == (256, 0) else "wrong")
