"""The functions of wavescope's preloaded library."""

from __future__ import annotations

from ctypes import CFUNCTYPE, PYFUNCTYPE, PyDLL, c_bool, c_char_p, c_uint64, c_void_p

_find = PyDLL("libcuda.so.1").wavescope_python_function
_find.restype = c_void_p

cache_name = PYFUNCTYPE(c_char_p)(_find(b"cache_name"))
declare_piece = PYFUNCTYPE(None, c_uint64, c_uint64, c_uint64)(_find(b"declare_piece"))
forget_piece = PYFUNCTYPE(None, c_uint64, c_uint64)(_find(b"forget_piece"))
leave_unchecked = PYFUNCTYPE(None, c_char_p)(_find(b"leave_unchecked"))
runtime_function = PYFUNCTYPE(c_void_p, c_char_p, c_uint64)(_find(b"runtime_function"))
# These wait for the device, whose callbacks may need the interpreter.
begin_test = CFUNCTYPE(c_bool, c_char_p, c_char_p)(_find(b"begin_test"))
has_found = CFUNCTYPE(c_bool, c_char_p)(_find(b"has_found"))
end_test = CFUNCTYPE(None)(_find(b"end_test"))
