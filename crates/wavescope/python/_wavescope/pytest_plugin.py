"""Names the test behind each finding, and lets a test declare that it expects one."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from . import native

MARKER = "wavescope_expect"
_IS_UNDERSTOOD = pytest.StashKey[bool]()


def _expected(item: pytest.Item) -> list[str]:
    return [str(kind) for marker in item.iter_markers(MARKER) for kind in marker.args]


def pytest_configure(config: pytest.Config) -> None:
    meaning = "wavescope must find these kinds of mistake here, and they do not fail the run"
    config.addinivalue_line("markers", f"{MARKER}(kind, ...): {meaning}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, None, None]:
    name, kinds = item.nodeid.encode(errors="replace"), " ".join(_expected(item)).encode()
    item.stash[_IS_UNDERSTOOD] = native.begin_test(name, kinds)
    yield
    native.end_test()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after the test, if that has passed."""
    kinds = _expected(item)
    if not item.stash[_IS_UNDERSTOOD] or (item.get_closest_marker(MARKER) and not kinds):
        pytest.fail(f"{MARKER} takes kinds of finding, such as 'race', not {kinds}", pytrace=False)
    missing = [kind for kind in kinds if not native.has_found(kind.encode())]
    if missing:
        pytest.fail(f"wavescope did not find the expected {', '.join(missing)}", pytrace=False)
