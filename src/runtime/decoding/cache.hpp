#pragma once

/// Moves a decoder's key-value cache from its inputs and outputs into variables.
///
/// An exported decoder takes each layer's past, and gives a copy that is longer by the new steps:
///
///     %keys = Concat(%past_keys, %new)                WriteSteps(%cache, %new, after %past)
///     %y = Attention(%q, %keys, %values)      =>      %y = Attention(%q, %cache, ..., lengths)
///     return %y, %keys                                return %y
///
/// This takes two passes. The first works on any spelling: it reads the past from the variable, and
/// writes all of the present back. The second runs once attention has been raised, and removes
/// those two copies where it finds the pattern above.

#include <tenon/runtime/generator.hpp>

namespace tenon::detail {

/// The name of the input that says how many steps the caches hold, and how many a run adds. It has
/// the shape [0, held, added], so those are open sizes like any other, and need no memory.
inline constexpr std::string_view cached_steps_input = "cached steps";

/// What the generator puts in an input.
enum class InputRole : std::uint8_t { ids, mask, positions, cached_steps, other };

/// For one sequence. The result has no output that was a cache, and that input is its last.
Graph with_cache_variables(const Graph& decoder, std::int64_t capacity);

Graph append_in_place(Graph graph);
/// If the operator is a write that this has made, the axis along which it appends. Its inputs are
/// the cache, the new steps and `cached_steps_input`.
std::optional<std::int64_t> appended_axis(const Op& op);

/// Makes a folded graph compute only the last position of its one output, along the axis before the
/// last.
Graph with_last_position(const Graph& graph);

/// The program of a generator, with every plan that it is likely to need.
Program decoder_with_all_plans(Graph decoder, const GeneratorOptions& options);

}  // namespace tenon::detail
