"""Runs Tenon's models and operators on NumPy, PyTorch and JAX arrays.

>>> model = tenon.load("model.onnx")
>>> (scores,) = model(image)
"""

from ._arrays import Port
from ._compiler import compile_operators
from ._errors import CompileError, Error, Unsupported
from ._graph import Graph
from ._loading import load, load_graph, load_operators
from ._models import Generator, Model, Stream
from ._operators import Operator, Operators
from ._session import (
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    SessionOptions,
    get_available_providers,
)

__all__ = [
    "CompileError",
    "Error",
    "Generator",
    "Graph",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "Operators",
    "Port",
    "SessionOptions",
    "Stream",
    "Unsupported",
    "compile_operators",
    "get_available_providers",
    "load",
    "load_graph",
    "load_operators",
]
