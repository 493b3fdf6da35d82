"""Has the extensions that PyTorch builds on the fly keep their PTX and their lines."""

from __future__ import annotations

import os
from typing import Any


def adapt(cpp_extension: Any) -> None:
    architectures = cpp_extension._get_cuda_arch_flags
    build_directory = cpp_extension._get_build_directory

    def flags_with_ptx(*arguments: Any, **options: Any) -> list[str]:
        flags = architectures(*arguments, **options)
        with_ptx = [flag.replace("code=sm_", "code=compute_") for flag in flags]
        return [*dict.fromkeys(flags + with_ptx), "-lineinfo"]

    def own_directory(*arguments: Any, **options: Any) -> str:
        """Checked and plain runs would otherwise undo each other's builds."""
        directory = os.path.join(build_directory(*arguments, **options), "wavescope")
        os.makedirs(directory, exist_ok=True)
        return directory

    cpp_extension._get_cuda_arch_flags = flags_with_ptx
    cpp_extension._get_build_directory = own_directory
