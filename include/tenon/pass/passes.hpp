#pragma once

/// The stock passes, each as a type in `passes` and, at the end, as the object or function to use:
///
///     graph = (infer | merge_duplicates | simplify | prune)(graph);
///
/// The optimising passes also run inside subgraphs, and keep the order of nodes that have effects.

#include <functional>

#include <tenon/graph/rule.hpp>
#include <tenon/pass/memory_plan.hpp>
#include <tenon/pass/named_pass.hpp>

namespace tenon {

/// The analysis that says that a graph's types hold all that can be deduced. Later passes keep it
/// true.
struct Inferred {
  static constexpr std::string_view provider = "infer";
  static constexpr bool lasting = true;

  /// The number of tensors whose dtype or shape is still not fully known.
  int unknown = 0;
};

/// The property that adds rules to those of an operator's descriptor.
struct Rules {
  std::vector<Rule> (*make)();
};

namespace passes {

struct Infer {
  using provides = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct InferFrom {
  using provides = Analyses<Inferred>;
  /// The types of the graph's first inputs, in order.
  std::vector<TensorType> inputs{};
  /// The keys of annotations that give an input's or a variable's type: a shape such as `(-1, 3)`,
  /// where -1 is unknown, and a dtype such as `f32`.
  std::string shape_key{};
  std::string dtype_key{};
  Graph operator()(Graph graph) const;
};

struct CorrectLayout {
  std::map<std::string, Layout> inputs;
  Graph operator()(const Graph& graph) const;
};

struct PlaceDevices {
  std::string key;
  std::map<std::string, int> groups;
  Graph operator()(const Graph& graph) const;
};

struct OrderMutation {
  Graph operator()(Graph graph) const;
};

struct Prune {
  Graph operator()(Graph graph) const;
};

struct MergeDuplicates {
  Graph operator()(Graph graph) const;
};

struct WidenHalves {
  using needs = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct Rewrite {
  using needs = Analyses<Inferred>;
  std::vector<Rule> rules;
  Graph operator()(Graph graph) const;
};

struct Simplify {
  using needs = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct RaiseOperators {
  using needs = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct OptimiseLayout {
  using needs = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct Tile {
  using needs = Analyses<Inferred>;
  /// A value of more than `above` bytes is tiled, into parts of about `part` bytes.
  std::int64_t above = 64 << 20;
  std::int64_t part = 1 << 20;
  Graph operator()(Graph graph) const;
};

struct Fuse {
  using needs = Analyses<Inferred>;
  Graph operator()(Graph graph) const;
};

struct PlanMemory {
  using needs = Analyses<Inferred>;
  using provides = Analyses<MemoryPlan>;
  Graph operator()(Graph graph) const;
};

}  // namespace passes

/// Propagates what is known of types and shapes, forwards and backwards.
inline constexpr passes::Infer infer{};

/// Like `infer`, but first applies the types that `hints` gives.
inline passes::InferFrom infer_from(passes::InferFrom hints) { return hints; }

/// Declares the layouts in which inputs arrive, and reorders them where a node asks for another. A
/// node that asks for none gets the layouts it had before, if it had any; a formula takes whichever
/// its inputs can share. Outputs stay in the layout that they are computed in.
inline passes::CorrectLayout correct_layout(std::map<std::string, Layout> inputs) {
  return {std::move(inputs)};
}

/// Puts each node on the device of the group that its annotation `key` names. A node without one
/// follows its first placed input, or else a reader, or else goes on device 0. A value that is read
/// on another device is copied there once.
inline passes::PlaceDevices place_devices(std::string key, std::map<std::string, int> groups) {
  return {std::move(key), std::move(groups)};
}

/// States the order of reads and writes of variables as control edges. Programs obey that order
/// anyway; this is for schedulers and tools that see only edges.
inline constexpr passes::OrderMutation order_mutation{};

/// Drops the nodes that neither an output nor an effect needs. Inputs and variables stay.
inline constexpr passes::Prune prune{};

/// Computes each common subexpression once.
inline constexpr passes::MergeDuplicates merge_duplicates{};

/// Keeps the results of f16 and bf16 arithmetic in f32 from node to node, and rounds them only
/// where their type can be seen, as at an output or a Cast. It expands the graph's compositions for
/// that.
inline constexpr passes::WidenHalves widen_halves{};

/// Applies rules until none matches.
inline passes::Rewrite rewrite(std::vector<Rule> rules) { return {std::move(rules)}; }

/// Applies the rules that the graph's operators bring along, such as batch-norm folding.
inline constexpr passes::Simplify simplify{};

/// Finds softmax, layer and RMS normalisation, rotary embedding and attention where a folded graph
/// spells them out, as exporters do, and puts the built-in operators in their place.
inline constexpr passes::RaiseOperators raise_operators{};

/// Gives each operator the layout that it asks for, which is channels-last for convolution and
/// pooling, and moves transposes through the others until they cancel.
inline constexpr passes::OptimiseLayout optimise_layout{};

/// Computes large values in parts, inside the reductions and products that shrink them again, so
/// that they never exist whole. It follows the operators' axis declarations.
inline constexpr passes::Tile tile{};

/// Fuses elementwise formulas with each other, and with the product or convolution that feeds them.
inline constexpr passes::Fuse fuse{};

/// Gives each tensor of a fixed size an offset in one arena. The others take turns in buffers that
/// grow.
inline constexpr passes::PlanMemory plan_memory{};

}  // namespace tenon
