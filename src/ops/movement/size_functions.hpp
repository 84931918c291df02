#pragma once

/// The functions of sizes that have parameters. They are types, and not lambdas, so that a saved
/// plan can hold them.

#include <tenon/core/primitive.hpp>
#include <tenon/op/registry.hpp>

namespace tenon::detail {

/// One step of a formula. As in `Sizes`, a float is held as the bits of a double.
struct FormulaStep {
  Primitive primitive;
  /// That of the arguments. A cast has one of them, and any other step is given two.
  DType lane;
  /// What a cast converts to.
  DType result = lane;

  std::int64_t operator()(std::span<const std::int64_t> arguments) const;
};

/// A node's shape rule as a function of numbers: the sizes of those inputs that are open, and then
/// the elements of its deferred attributes.
struct NumericRule {
  Op op;
  Registry registry;
  RecycledVector<std::optional<TensorType>> inputs{};
  RecycledVector<TensorType> outputs{};

  RecycledVector<TensorType> operator()(std::span<const std::int64_t> numbers) const;
};

/// One size that such a rule gives. It throws if that output has another rank.
struct RuleResult {
  std::shared_ptr<const NumericRule> rule;
  int output;
  int rank;
  /// With -1 the result is the rank, so that evaluating it is merely a guard.
  int axis;

  std::int64_t operator()(std::span<const std::int64_t> numbers) const;
};

}  // namespace tenon::detail
