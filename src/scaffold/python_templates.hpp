#pragma once

/// The templates of the files that `--python` adds to a new project.

#include <string_view>

namespace tenon::scaffold::templates {

inline constexpr std::string_view library = R"(#include <tenon/export.hpp>

#include "@header@"

TENON_EXPORT(@library@, @registry@);
)";

inline constexpr std::string_view library_build = R"(
# The operator library, for tenon.load_operators and ONNX Runtime. Python can also build it itself.
shared_module('@library@', '@op@_library.cpp', dependencies: [@library@_dep, dependency('tenon-export')])
)";

inline constexpr std::string_view package =
    R"("""@name@ for NumPy, and as operators.torch.@op@ and operators.jax.@op@.

Importing this compiles the operator, unless Tenon's cache has it already.
"""

from pathlib import Path

import tenon

operators = tenon.compile_operators(Path(__file__).with_name("@op@_library.cpp"))
@function@ = operators["@op@"]
)";

inline constexpr std::string_view python_test = R"(import numpy
import pytest

import tenon

from . import operators

operator = operators["@op@"]


def sample(shape, dtype, seed):
    return numpy.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(dtype)


# Change these if random inputs will not do.
INPUTS = [@samples@
]


def outputs_or_skip():
    try:
        return tenon.Model(operator.graph(*INPUTS))(*INPUTS)
    except tenon.Error as error:
        if "has not been written" in str(error):
            pytest.skip(str(error))
        raise


def test_a_wrong_attribute_is_refused():
    with pytest.raises(TypeError, match="no_such_attribute"):
        operator(*INPUTS, no_such_attribute=1)


def test_values():
    outputs = outputs_or_skip()
    # Compare them with a reference of your own here.
    assert all(numpy.isfinite(output).all() for output in outputs)
@gradient_test@)";

inline constexpr std::string_view python_gradient_test = R"(

def test_the_gradient_matches_differences():
    outputs = outputs_or_skip()
    graph = operator.graph(*INPUTS)
    model = tenon.Model(graph)
    names = [port.name for port in graph.inputs]
    for i, x in enumerate(INPUTS):
        if x.dtype != "float64" or any(y.dtype.kind == "c" for y in outputs):
            continue
        *_, gradient = tenon.Model(graph.gradient(with_respect_to=[names[i]]))(*INPUTS)
        step = 1e-6 * sample(x.shape, x.dtype, 99)
        ahead, behind = (
            sum(y.sum() for y in model(*INPUTS[:i], moved, *INPUTS[i + 1 :]) if y.dtype.kind == "f")
            for moved in (x + step, x - step)
        )
        assert (gradient * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-4, abs=1e-12)
)";

}  // namespace tenon::scaffold::templates
