#pragma once

/// What an operator's hooks see of a node's types. A shape rule looks like this:
///
///     void infer(Inference& types) const {
///       Shape y = types.input(0);
///       y[-1] = k;
///       types.refine_output(0, y);
///     }

#include <optional>

#include <tenon/core/shape.hpp>

namespace tenon {

/// The types of one node's inputs and outputs, as far as they are known.
class Ports {
 public:
  /// Internal. An optional input that was left out has no type.
  Ports(detail::RecycledVector<std::optional<TensorType>> inputs,
        detail::RecycledVector<TensorType> outputs)
      : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  bool has_input(int i) const { return i < input_count() && inputs_[i].has_value(); }

  const TensorType& input_type(int i) const;
  const TensorType& output_type(int i) const { return outputs_.at(i); }
  const Shape& input(int i) const { return input_type(i).shape; }
  const Shape& output(int i) const { return output_type(i).shape; }

  bool inputs_have_ranks() const;

 protected:
  detail::RecycledVector<std::optional<TensorType>> inputs_;
  detail::RecycledVector<TensorType> outputs_;
};

/// The argument of a descriptor's `infer`. Any shape may be partial. The rule adds what it can
/// tell, in either direction, and is called again when the node's neighbours have learnt more.
/// Refining with something that contradicts what is known throws.
class Inference : public Ports {
 public:
  using Ports::Ports;

  void refine_input(int i, const Shape& shape) { refine_input_type(i, {{}, shape}); }
  void refine_output(int i, const Shape& shape) { refine_output_type(i, {{}, shape}); }
  void refine_input_type(int i, const TensorType& type);
  void refine_output_type(int i, const TensorType& type);

  /// States that the input and the output have equal ranks, and returns whether that rank is known.
  bool same_rank(int input, int output);
  /// States that the input and the output have equal shapes.
  void same_shape(int input, int output);

  /// Internal.
  detail::RecycledVector<TensorType> take_outputs() && { return std::move(outputs_); }
};

}  // namespace tenon
