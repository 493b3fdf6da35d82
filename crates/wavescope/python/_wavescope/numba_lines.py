"""Has Numba's CUDA target keep line information, which changes no optimisation."""

from __future__ import annotations

import re
import sys
import warnings
from contextlib import suppress
from typing import Any

from . import native

_FUNCTION = re.compile(r"^define [^\n]*!dbg [^\n]*\n.*?^}", re.MULTILINE | re.DOTALL)
_LOCATION = re.compile(r", !dbg !\d+")


def _ask_for_lines(dispatcher: Any) -> None:
    original = dispatcher.compile_cuda

    def compile_with_lines(*arguments: Any, **options: Any) -> Any:
        if not (options.get("debug") or options.get("lineinfo")):
            # The user did not ask for lines, and must not hear of any trouble with them.
            with warnings.catch_warnings(), suppress(ArithmeticError, LookupError):
                warnings.filterwarnings("ignore", ".*Could not find source for function")
                return original(*arguments, **{**options, "lineinfo": True})
        return original(*arguments, **options)

    dispatcher.compile_cuda = compile_with_lines


def _locate_calls(function: re.Match[str]) -> str:
    """Numba gives some calls no line, and inlining one of those breaks the module."""
    lines, location = function[0].split("\n"), _LOCATION.search(function[0])
    for index, line in enumerate(lines):
        if own := _LOCATION.search(line):
            location = own
        elif location and re.match(r"\s+(%\S+ = )?(tail )?call ", line):
            lines[index] += location[0]
    return "\n".join(lines)


def _linkable(text: str) -> str:
    # Link-time optimisation refuses to merge Numba's form of this flag with NVRTC's.
    own, common = (f'i32 {rule}, !"Debug Info Version"' for rule in (2, 1))
    return _FUNCTION.sub(_locate_calls, text.replace(own, common))


def _keep_linkable(nvvm: Any) -> None:
    compile_ir = nvvm.compile_ir

    def compile_linkable(texts: str | list[str], **options: Any) -> Any:
        listed = [texts] if isinstance(texts, str) else texts
        return compile_ir([_linkable(text) for text in listed], **options)

    nvvm.compile_ir = compile_linkable


def _keep_kernels_apart(cache_class: Any) -> None:
    """Numba's cache may hold machine code whose PTX we never saw, so ours gets keys of its own."""
    index_key = cache_class._index_key
    cache_class._index_key = lambda *arguments: (*index_key(*arguments), native.cache_name())


def adapt(dispatcher: Any) -> None:
    _ask_for_lines(dispatcher)
    _keep_kernels_apart(dispatcher.CUDACache)
    _keep_linkable(sys.modules["numba.cuda.cudadrv.nvvm"])
