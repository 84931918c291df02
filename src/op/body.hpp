#pragma once

/// Decides how an operator is computed, since a descriptor and a registry may offer several ways.

#include <tenon/op/registry.hpp>

namespace tenon::detail {

enum class Body : std::uint8_t {
  /// The node is a leaf, is run by the runtime itself, or still waits for a deferred attribute.
  none,
  kernel,
  /// The descriptor's `lower` emits engine calls.
  engine,
  formula,
  composition,
  view
};

/// Returns the form of body that will run.
inline Body body_of(const Op& op, const Registry& registry) {
  const OpRecord& record = op.record();
  if (op.deferred_count() > 0) return Body::none;
  if (record.compute != nullptr || registry.property<CpuKernel>(op) != nullptr) return Body::kernel;
  if (record.lower != nullptr) return Body::engine;
  if (record.trace != nullptr) return Body::formula;
  if (record.compose != nullptr) return Body::composition;
  return op.sig().traits.view ? Body::view : Body::none;
}

}  // namespace tenon::detail
