#pragma once

/// The part of an operator's record that running a plan needs. A program that names only this links
/// none of the operator's rewrites, layouts, gradients or parts.

#include <tenon/op/record.hpp>

namespace tenon::detail {

/// Stands in for a composition, and so postpones it for good.
[[noreturn]] void compose_nothing(const void* descriptor, const Ports& ports,
                                  const std::vector<AnyValue>& inputs,
                                  std::vector<AnyValue>& outputs);

constexpr OpRecord for_running(const OpRecord& whole, bool is_composite) {
  return {.sig = whole.sig,
          .tag = whole.tag,
          .is_builtin = whole.is_builtin,
          .attributes = whole.attributes,
          .create = whole.create,
          .input_count = whole.input_count,
          .output_count = whole.output_count,
          .infer = whole.infer,
          .along = whole.along,
          .axis_map = whole.axis_map,
          .trace = whole.trace,
          .compose = is_composite ? &compose_nothing : nullptr,
          .compute = whole.compute,
          .scratch = whole.scratch,
          .lower = whole.lower};
}

template <class D>
inline constexpr OpRecord running_record =
    for_running(make_record<D>(), HasComposition<D> || HasElement<D> || HasScatter<D>);

template <class... Ds>
inline constexpr std::array<const OpRecord*, sizeof...(Ds)> running_records{&running_record<Ds>...};

template <class D>
Op running_op(const D& descriptor) {
  return Op(running_record<D>, &descriptor);
}

}  // namespace tenon::detail
