#pragma once

/// Loops of constant lengths, and the maps and copies that are printed as such.

#include "ahead/code.hpp"

namespace tenon::detail::kernels::ahead {

/// A loop, and how far a trip moves each of some operands, in elements.
struct Axis {
  std::int64_t size = 1;
  std::vector<std::int64_t> strides{};
};
/// From the outermost.
using Nest = std::vector<Axis>;

/// For operands of one shape.
Nest nest_of(const std::vector<Operand>& operands);
/// The same walk in as few loops as describe it, which may be none.
Nest merged_loops(const Nest& nest);
std::int64_t volume_of(const Nest& nest);

/// Prints loops over `i0`, `i1` and so on, around `body`.
void print_loops(Source& source, const Nest& nest, const std::function<void()>& body);
/// How far those have moved an operand, as in ` + i0 * 64 + i1 * 4`.
std::string offset_in(const Nest& nest, std::size_t operand);

/// Whether its text also serves with `f32` standing for a vector.
bool runs_on_vectors(const Formula& formula);
/// `load(k, lane)` is an expression for input `k`.
void print_values(Source& source, const Formula& formula,
                  const std::function<std::string(int, DType)>& load);

void print_map(Code& code, const MapCall& call);
void print_copy(Code& code, const CopyCall& call);
/// The nest has the strides of `from` and then those of `to`, whose own are ignored.
void print_copy(Code& code, Operand from, Operand to, Nest nest);
void print_zeros(Code& code, const Operand& to);

}  // namespace tenon::detail::kernels::ahead
