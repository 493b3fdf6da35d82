"""On the software GPU, leads cuda-bindings' Cython interface to our stand-in for the runtime.

The copy of NVIDIA's runtime in that package is stripped, so it cannot be redirected as others are.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from . import native


def adapt(cyruntime: Any) -> None:
    major = int(sys.modules["cuda.bindings"].__version__.split(".")[0])
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in cyruntime.__pyx_capi__.items():
        is_renamed = major < 13 and name == "cudaGetDeviceProperties"
        if address := native.runtime_function(
            f"{name}_v2".encode() if is_renamed else name.encode(), major
        ):
            set_pointer(capsule, address)
