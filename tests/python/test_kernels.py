"""Run by crates/wavescope/tests/python.rs. Some of these are meant to fail."""

from typing import Any

import numpy as np
import pytest
from numba import cuda


@cuda.jit
def fill(values: Any) -> None:
    values[cuda.threadIdx.x] = 1


def run(threads: int) -> None:
    fill[1, threads](cuda.device_array(32, np.int32))


@pytest.mark.wavescope_expect("out-of-bounds")
def test_expected() -> None:
    run(33)


@pytest.mark.parametrize("threads", [32, 40])
def test_unexpected(threads: int) -> None:
    run(threads)


@pytest.mark.wavescope_expect("out-of-bounds")
def test_missing() -> None:
    run(32)


@pytest.mark.wavescope_expect("overflow")
def test_misspelt() -> None:
    run(32)
