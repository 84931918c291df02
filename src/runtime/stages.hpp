#pragma once

/// The parts of `compile`'s work on a graph.

#include <tenon/runtime/compile.hpp>

#include "pass/fold.hpp"

namespace tenon::detail {

struct Plan;
struct Target;

/// The attribute of a graph that holds one more pass, as a `Graph (*)(Graph)`. It runs once sizes
/// are known and operators are raised, just before fusion.
inline constexpr std::string_view last_rewrite_key = "tenon.last_rewrite";

/// If a graph has this attribute, its plans keep all their operators and constants.
inline constexpr std::string_view for_saving_key = "tenon.for_saving";

/// For constant folding.
Evaluator evaluator_on(const Backend& backend);

/// With all sizes and attributes resolved that can be.
Graph folded(Graph graph, const CompileOptions& options);
/// The same for a graph that has been folded before, and whose inputs have since been given sizes.
Graph folded_forwards(Graph graph, const CompileOptions& options);

/// The passes that change weights, on a folded graph.
Graph optimise_weights(Graph graph, const CompileOptions& options);
/// The same, and then packing, for a graph that several plans will be made from.
Graph with_shared_weights(Graph graph, const CompileOptions& options);

/// All that `plan_folded` does to a graph before it fuses it, if the options ask to optimise.
Graph before_fusion(Graph graph, const CompileOptions& options);

/// Composite operators that a caller wants to find unexpanded, whatever the back end.
struct KeptWhole {
  Keeps keeps = nullptr;
  /// Retypes those of half types, which widening would do to their parts.
  Graph (*widen)(Graph) = nullptr;
};
/// `optimise_weights` with folding first. The result suits any back end, since no other composition
/// stays whole.
Graph prepare_weights(Graph graph, const CompileOptions& options, const KeptWhole& kept = {});

/// Everything before memory planning, likewise for any back end.
Graph prepare(Graph graph, const CompileOptions& options);

/// The rest of `compile`, on a folded graph. With a `device`, all its nodes run there.
std::shared_ptr<Plan> plan_folded(Graph graph, const CompileOptions& options, const Target& target,
                                  std::optional<int> device = {});
/// All of `compile`, for the parts of a composite operator that runs on this device.
std::shared_ptr<Plan> plan_parts(Graph graph, const Target& target, int device);
/// The last stage, on a graph whose memory is planned.
std::shared_ptr<Plan> plan_of(Graph graph, const Target& target, std::optional<int> device = {});

}  // namespace tenon::detail
