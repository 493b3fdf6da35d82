"""Has Triton compile with line information, without which its machine code holds no PTX."""

from __future__ import annotations

import functools
import os
from typing import Any

VARIABLE = "TRITON_DISABLE_LINE_INFO"


def adapt(compiler: Any) -> None:
    original_compile = compiler.compile

    @functools.wraps(original_compile)
    def compile_with_lines(*arguments: Any, **options: Any) -> Any:
        # The variable is part of Triton's cache key, so code from a plain run is not reused.
        # The old values are not restored, since other threads may be compiling.
        if VARIABLE in os.environ:
            os.environ[VARIABLE] = "0"
        knobs = getattr(compiler, "knobs", None)
        if knobs and knobs.compilation.disable_line_info:
            knobs.compilation.disable_line_info = False
        return original_compile(*arguments, **options)

    compiler.compile = compile_with_lines
