"""Python runs this when it starts. It adapts libraries to wavescope as they are imported."""

import sys
from importlib.machinery import PathFinder
from os.path import dirname

import _wavescope


def _run_the_hidden_one() -> None:
    others = [entry for entry in sys.path if entry != dirname(__file__)]
    spec = PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _wavescope.ImportWatcher())
_run_the_hidden_one()
