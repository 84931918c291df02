#pragma once

/// What the graph layer does with loop programs, which `kernels/loops/program.hpp` describes.

#include <tenon/graph/backward.hpp>
#include <tenon/ops/structural.hpp>

#include "loops/program.hpp"

namespace tenon::detail::loops {

/// The text that a node holds. Reading it throws unless the program is well formed.
std::string write_program(const Program& program);
Program read_program(std::string_view text);

/// Those of a LoopProgram node. If its sizes are deferred, they must come from a `Sizes` node.
Program program_of(const Op& op);
std::vector<Size> sizes_of_node(const Graph& graph, NodeId id);

/// Adds a LoopProgram node, with those of the inputs that the program reads.
std::vector<AnyValue> add_program(Graph& graph, Program program,
                                  const std::vector<AnyValue>& inputs,
                                  const std::vector<TensorType>& outputs,
                                  const std::vector<Size>& sizes);

/// Adds plain operators that do the program's work. Throws NotKnown if it has a scan or a
/// computed range.
std::vector<AnyValue> expand_program(Graph& graph, const Program& program,
                                     std::span<const Size> sizes,
                                     const std::vector<AnyValue>& inputs);

/// The program that takes the inputs and then the gradients of the `seeded` outputs, and gives
/// the gradients of the `wanted` inputs. It stores nothing but the states of scans.
Program adjoint_of(const Program& program, const Ids& seeded, const Ids& wanted);

/// The position of the term that a reduction by `min` or `max` gives.
Id first_extreme(Program& program, Id reduce);

int port_count(const Program& program, Array::Role role);

}  // namespace tenon::detail::loops
