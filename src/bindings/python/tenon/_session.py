"""The usual part of ONNX Runtime's interface, so that a script can `import tenon as onnxruntime`."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any

from ._data import DataType
from ._errors import Error, Unsupported
from ._library import backend, stock
from ._loading import File, load_graph
from ._models import Model

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Other attributes may be set, and have no effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self._operators: File | None = None

    def register_custom_ops_library(self, file: File) -> None:
        """Takes one of Tenon's operator libraries."""
        if self._operators not in (None, file):
            raise Unsupported("a model can use one operator library; export all from that")
        self._operators = file


@dataclasses.dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


def node_arg(type: DataType) -> NodeArg:
    return NodeArg(type.port.name, type.onnx_name(), list(type.whole_port().shape or ()))


def has_gpu() -> bool:
    try:
        backend(stock(), "cuda")
    except Error:
        return False
    return True


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if has_gpu() else [CPU]


def chosen_device(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]) -> str:
    """As in ONNX Runtime, a provider that is not available is passed over."""
    for i, provider in enumerate(providers):
        if isinstance(provider, str):
            provider = provider, options[i] if i < len(options) else {}
        if provider[0] == CPU:
            break
        if provider[0] == CUDA and has_gpu():
            return f"cuda:{provider[1].get('device_id', 0)}"
    return "cpu"


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: File | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        chosen = sess_options or SessionOptions()
        graph = load_graph(path_or_bytes, operators=chosen._operators)
        self._metadata = graph.metadata
        self._device = chosen_device(providers or (), provider_options or ())
        self._model = Model(
            graph._spare(),
            device=self._device,
            optimise=chosen.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            threads=chosen.intra_op_num_threads if self._device == "cpu" else None,
        )
        self._positions = {port.name: i for i, port in enumerate(self._model.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them. All are computed either way."""
        for name in output_names or ():
            if name not in self._positions:
                raise Error(f'there is no output named "{name}"; there are {list(self._positions)}')
        results = self._model._run(list(input_feed.values()), list(input_feed))
        return [results[self._positions[n]] for n in output_names] if output_names else results

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(each) for each in self._model._input_types]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(each) for each in self._model._output_types]

    def get_providers(self) -> list[str]:
        return [CPU] if self._device == "cpu" else [CUDA, CPU]

    def get_modelmeta(self) -> ModelMetadata:
        given = self._metadata
        return ModelMetadata(
            given["producer_name"],
            given["domain"],
            given["model_version"],
            given["doc_string"],
            given["graph_name"],
            given["graph_doc_string"],
            given["metadata_props"],
        )
