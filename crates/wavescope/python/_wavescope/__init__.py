"""Calls an adapter once its library is imported. Every process loads this, so it imports little."""

from __future__ import annotations

import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

ADAPTERS = {
    "cuda.bindings.cyruntime": "bindings_runtime",
    "cupy": "cupy_pool",
    "numba.cuda.dispatcher": "numba_lines",
    "torch.utils.cpp_extension": "torch_extensions",
    "triton.compiler.compiler": "triton_lines",
}


def _adapt(adapter: str, module: ModuleType) -> None:
    """A release that an adapter does not fit still runs, but must not pass as fully checked."""
    try:
        import_module(f"{__name__}.{adapter}").adapt(module)
    except (AttributeError, KeyError, TypeError) as error:
        why = f"this release of {module.__name__} could not be adapted: {error!r}"
        import_module(f"{__name__}.native").leave_unchecked(why.encode(errors="replace"))


class ImportWatcher:
    def __init__(self) -> None:
        self._waiting = dict(ADAPTERS)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and name in self._waiting:
                _adapt(self._waiting.pop(name), module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec
