"""Declares each of CuPy's arrays as a piece of its pool."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from . import native

Allocator = Callable[[int], Any]


def _keep_kernels_apart(compiler: Any) -> None:
    """CuPy's cache may hold machine code whose PTX we never saw. An option is part of its key."""
    original = compiler._compile_with_cache_cuda

    def compile_anew(source: str, options: tuple[str, ...], *rest: Any, **named: Any) -> Any:
        marks = ("-lineinfo", f"-DWAVESCOPE_CACHE_{native.cache_name().decode()}")
        return original(source, (*options, *marks), *rest, **named)

    compiler._compile_with_cache_cuda = compile_anew


def adapt(cupy: Any) -> None:
    # Arrays may be freed at exit, after the interpreter has cleared this module's globals.
    forget_piece = native.forget_piece

    class Frees(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "wavescope"

        def free_preprocess(self, mem_ptr: int, mem_size: int, **_: int) -> None:
            forget_piece(mem_ptr, mem_size)

    thread = threading.local()
    set_allocator = cupy.cuda.set_allocator

    def set_declaring_allocator(allocator: Allocator | None = None) -> None:
        if allocator is None or hasattr(allocator, "is_declaring"):
            set_allocator(allocator)
            return

        def allocate(size: int) -> Any:
            if not hasattr(thread, "hook"):
                thread.hook = Frees().__enter__()
            # One byte more, so that no array starts where another ends.
            pointer = allocator(size + 1 if size else 0)
            native.declare_piece(pointer.ptr, size, pointer.mem.size)
            return pointer

        allocate.is_declaring = True  # type: ignore[attr-defined]
        set_allocator(allocate)

    cupy.cuda.set_allocator = cupy.cuda.memory.set_allocator = set_declaring_allocator
    set_declaring_allocator(cupy.cuda.get_allocator())
    _keep_kernels_apart(cupy.cuda.compiler)
