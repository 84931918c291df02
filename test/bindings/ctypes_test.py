"""usage: ctypes_test.py SHARED_LIBRARY AFFINE_MODEL"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

F32 = 0x12002


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.POINTER(ctypes.c_float)),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


library = ctypes.CDLL(os.path.abspath(sys.argv[1]))
library.tenon_error_message.restype = ctypes.c_char_p


def call(name: str, *arguments: object) -> str | None:
    """Returns the error's message."""
    function = getattr(library, f"tenon_{name}")
    function.restype = ctypes.c_void_p
    error = ctypes.c_void_p(function(*arguments))
    message = library.tenon_error_message(error).decode() if error else None
    library.tenon_error_release(error)
    return message


graph, model, result = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.POINTER(Tensor)()
one = ctypes.c_size_t(1)
x = Tensor((ctypes.c_float * 4)(1, 2, 3, 4), rank=2, dtype=F32, shape=(ctypes.c_int64 * 2)(1, 4))
run = ctypes.byref(x), None, one, ctypes.byref(result), one

assert call("graph_load", os.fsencode(sys.argv[2]), None, ctypes.byref(graph)) is None
assert call("model_create", graph, None, None, ctypes.byref(model)) is None
assert call("model_run", None, *run) == "model is null"
assert call("model_run", model, *run) is None
library.tenon_graph_release(graph)
library.tenon_model_release(model)
assert result.contents.data[:3] == [11, 2, -7]
library.tenon_result_release(result)

header = (Path(__file__).parents[2] / "include/tenon/c_api.h").read_text()
declared = set(re.findall(r"\b(tenon_\w+)\(", header))
listing = subprocess.check_output(["nm", "-Dj", "--defined-only", sys.argv[1]], text=True, env={})
assert set(listing.split()) == declared | {"RegisterCustomOps", "tenon_xla_handler"}, listing
