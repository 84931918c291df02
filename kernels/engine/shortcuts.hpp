#pragma once

/// Calls that do the work of several nodes, in f32. A back end need not have them: they are made
/// only for one that does, and only after all passes that a user can see.

#include "engine/engines.hpp"

namespace tenon::detail {

/// Along the rows of a dense matrix. `y` may be `x`.
struct SoftmaxCall {
  Operand x;
  Operand y;
  /// A row that would be NaN, as when all of it is masked, is 0 instead.
  bool zeroes_nan;
};

/// Divides each row of a dense matrix by `sqrt(mean(x * x) + epsilon)`, then scales and shifts each
/// column. `y` may be `x`.
struct NormaliseCall {
  Operand x;
  std::optional<Operand> scale;
  std::optional<Operand> bias;
  Operand y;
  float epsilon;
  /// The row's mean is subtracted first.
  bool centres;
};

/// `y = softmax(scale * queries keys + mask) values`, for each matrix. All have the same leading
/// axes, and any strides, except that the last axis of `queries`, `mask` and `y` is contiguous.
struct AttentionCall {
  Operand queries;
  Operand keys;
  Operand values;
  std::optional<Operand> mask;
  Operand y;
  float scale;
  bool zeroes_nan;
};

/// Calls of which each reads the `y` of the one before as its `x`. Nothing else reads those, so
/// they are never stored whole, and their addresses mean nothing.
struct ChainCall {
  std::vector<Call> links;
};

using Shortcut = std::variant<SoftmaxCall, NormaliseCall, AttentionCall, ChainCall>;

class Shortcuts {
 public:
  virtual Step prepare(const Shortcut& call, Scratch& scratch) const = 0;
  /// Whether two calls can be neighbours in a chain, and would gain by it.
  virtual bool chains(const Call& first, const Call& second) const = 0;

 protected:
  ~Shortcuts() = default;
};

}  // namespace tenon::detail
