#pragma once

/// The operators that carry open sizes. An attribute holds only numbers, so where `compile` would
/// write one that depends on the inputs, it uses these instead:
///
///     Reshape(%x, shape=[1,128,12,32])     View(%x, shape=[1,length,12,32])
///     Expand(%x, shape=[128,128])          Broadcast(%x, shape=[length,length])
///     Slice(%x, ends=[127])                Slice(%x, ends=Sizes([length-1]))
///
/// They exist only inside `compile`, and become the ordinary ones when a run's sizes are bound.
/// Each repeats its sizes as text, which is what passes compare and print.

#include <tenon/graph/graph.hpp>

#include "core/size_table.hpp"

namespace tenon::detail {

struct View {
  static constexpr auto sig = signature({.name = "View",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.view = true}});
  Shape shape;
  std::string text = to_string(shape);
  static constexpr auto attrs = fields(field("shape", &View::text));

  explicit View(Shape sizes = {}) : shape(std::move(sizes)) {}
  void infer(Inference& types) const;
  static std::vector<Rule> rules();
};

struct Broadcast {
  static constexpr auto sig = signature(
      {.name = "Broadcast", .types = {"T: any"}, .inputs = {"x: T"}, .outputs = {"y: T"}});
  Shape shape;
  std::string text = to_string(shape);
  static constexpr auto attrs = fields(field("shape", &Broadcast::text));

  explicit Broadcast(Shape sizes = {}) : shape(std::move(sizes)) {}
  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

/// A small tensor whose elements follow from sizes. Those of a float type are the bits of a double.
struct Sizes {
  static constexpr auto sig =
      signature({.name = "Sizes", .types = {"T: {bool, i32, i64, f32, f64}"}, .outputs = {"y: T"}});
  std::vector<Size> values;
  Ints shape;
  std::string text = concat("[", join(values, ","), "]");
  static constexpr auto attrs =
      fields(field("values", &Sizes::text), field("shape", &Sizes::shape));

  Sizes() = default;
  Sizes(std::vector<Size> elements, const Ints& sizes)
      : values(std::move(elements)), shape(sizes) {}
  void infer(Inference& types) const;
  Tensor tensor(DType dtype, const SizeValues& sizes) const;
  static Tensor tensor_of(DType dtype, const Ints& shape, std::span<const std::int64_t> values);
};

/// Gives each symbol in `shape` the size of that axis of x. It is impure, so that it stays ahead of
/// all the nodes that use those symbols.
struct ReadSizes {
  static constexpr auto sig =
      signature({.name = "ReadSizes", .inputs = {"unread x: any"}, .traits = {.impure = true}});
  Shape shape;
  std::string text = to_string(shape);
  static constexpr auto attrs = fields(field("shape", &ReadSizes::text));

  explicit ReadSizes(Shape sizes = {}) : shape(std::move(sizes)) {}
};

/// The ordinary operator for one of the first three, at these sizes. Any other is returned as it
/// is.
Op at_sizes(const Op& op, const SizeValues& sizes);
/// The same, if guards have made all its sizes constants.
Op with_constant_sizes(const Op& op);

/// A constant, if all the values are.
AnyValue sizes_value(Graph& graph, std::vector<Size> values, const Ints& shape,
                     DType dtype = DType::i64);
inline AnyValue size_value(Graph& graph, const Size& size) {
  return sizes_value(graph, {size}, {});
}

/// The parts of a Tile, whose repeats may be open.
AnyValue side_by_side(const AnyValue& x, const std::vector<Size>& repeats);

struct SizeAttribute {
  std::string_view name;
  std::vector<Size> values;
};

/// Adds `op` with these attributes, which are deferred if they are open. They must come in the
/// order of its `attrs`.
AnyValue add_with_sizes(Graph& graph, Op op, std::vector<AnyValue> inputs,
                        const std::vector<SizeAttribute>& attributes);

}  // namespace tenon::detail
