"""Runs the benchmark's Triton kernels through Triton's own loader, and prints as alike.cu does.

python triton_alike.py cuda|hip

PyTorch is built for one vendor, so the arrays here are the API's own allocations.
"""

import ctypes
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton
from triton.backends.amd.driver import HIPDriver
from triton.backends.nvidia.driver import CudaDriver

sys.path.append(str(Path(__file__).parents[2] / "bench/python"))
import triton_kernels as kernels

IS_HIP = sys.argv[1] == "hip"
LIBRARY = ctypes.CDLL("libamdhip64.so" if IS_HIP else "libcuda.so.1")


def call(hip: str, cuda: str, *arguments: Any) -> None:
    assert getattr(LIBRARY, hip if IS_HIP else cuda)(*arguments) == 0


class Array:
    def __init__(self, values: np.ndarray) -> None:
        self.values, self.dtype, self.address = values, values.dtype, ctypes.c_void_p()
        self.size = ctypes.c_size_t(values.nbytes)
        call("hipMalloc", "cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        call("hipMemcpyHtoD", "cuMemcpyHtoD_v2", self.address, values.ctypes, self.size)

    def data_ptr(self) -> int | None:
        return self.address.value

    def ptr_range(self) -> int:
        """Lets AMD's backend use buffer instructions, as it does for small tensors."""
        return self.values.nbytes

    def show(self, name: str, tolerance: float, scale: float = 0) -> None:
        """Adding `scale` makes the tolerance an absolute one, for sums that cancel."""
        call("hipMemcpyDtoH", "cuMemcpyDtoH_v2", self.values.ctypes, self.address, self.size)
        print(name, tolerance, *(self.values.astype(float) + scale).flat)


def start() -> None:
    call("hipInit", "cuInit", 0)
    call("hipCtxCreate", "cuCtxCreate_v2", ctypes.byref(ctypes.c_void_p()), 0, 0)
    driver = HIPDriver() if IS_HIP else CudaDriver()
    driver.get_current_device = lambda: 0
    driver.get_current_stream = lambda _: 0
    driver.get_device_capability = lambda _: (8, 0)
    triton.runtime.driver.set_active(driver)


def main() -> None:
    start()
    generator = np.random.default_rng(8)

    def random(dtype: type, *shape: int) -> Array:
        return Array(generator.standard_normal(shape).astype(dtype))

    x, y, out = (random(np.float32, 9, 781) for _ in range(3))
    kernels.add[(7,)](x, y, out, 9 * 781, 1024)
    out.show("add", 0)
    kernels.softmax[(9,)](x, out, 781, 1024)
    out.show("softmax", 1e-5)
    kernels.layer_norm[(9,)](x, y, y, out, 781, 1024)
    out.show("layer_norm", 1e-6, 20)
    for size, tile in [(128, 64), (100, 32), (256, 128)]:
        a, b, c = (random(np.float16, size, size) for _ in range(3))
        kernels.matmul[(-(-size // tile),) * 2](a, b, c, size, tile, 32)
        c.show(f"matmul_{size}", 1e-3, 100)
    q, k, v, out = (random(np.float16, 2, 128, 64) for _ in range(4))
    kernels.attention[(2, 2)](q, k, v, out, 128, 64, 64, 32)
    out.show("attention", 1e-3, 5)


main()
