#pragma once

/// The laws that `check_operator` tries, and the trial that each is tried on.

#include <tenon/kit/check.hpp>

#include "kit/invocation.hpp"

namespace tenon::detail::kit {

/// What all the trials of one operator share.
struct Fixture {
  const CheckOptions& options;
  /// A registry that has the operator, for loading it from a file.
  Registry names;
  /// A back end for each vector instruction set, slowest first.
  std::vector<Backend> cpus;
};

/// One invocation of the operator, with its graph and the outputs of the reference run.
struct Trial {
  const Fixture& fixture;
  const Typing& typing;
  const Sample& sample;
  Invocation invocation;
  Graph graph;
  Tensors expected;
  Tolerance tolerance;
  /// Set for one typing only. Laws that do not depend on types try all their variants only then.
  bool is_thorough;

  void require_expected(const Tensors& actual) const { require_close(actual, expected, tolerance); }
  /// Returns the operator's node, which is the last of `graph`.
  NodeId node() const { return graph.size() - 1; }
};

// Each returns whether its law applies, and throws if it is broken.

bool check_shapes(const Trial& trial);
bool check_reference(const Trial& trial);
bool check_types(const Trial& trial);
bool check_vectors(const Trial& trial);
bool check_backends(const Trial& trial);
bool check_threads(const Trial& trial);
bool check_file(const Trial& trial);

bool check_fusion(const Trial& trial);
bool check_in_place(const Trial& trial);
bool check_layout(const Trial& trial);
bool check_axes(const Trial& trial);

bool check_gradient(const Trial& trial);
bool check_second_gradient(const Trial& trial);
bool check_jvp(const Trial& trial);
bool check_vmap(const Trial& trial);

/// True if a derivative can be checked. In types narrower than f32, rounding would swamp it.
bool can_differentiate(const Trial& trial);

}  // namespace tenon::detail::kit
