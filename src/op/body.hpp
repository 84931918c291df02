#pragma once

#include <tenon/op/registry.hpp>

namespace tenon::detail {

enum class Body : std::uint8_t {
  /// A leaf, an operator that the runtime knows, or one that still waits for an attribute.
  none,
  kernel,
  engine,
  formula,
  composition,
  view
};

/// The body that will run, where an operator has several.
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
