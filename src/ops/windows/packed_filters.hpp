#pragma once

/// A Conv or a ConvTranspose whose filters exist only as a back end has packed them. In their place
/// it reads the token that `CpuShortcuts::packed_filters` gave, which no pass can take for weights.

#include <boost/hana/append.hpp>

#include <tenon/op/running_record.hpp>
#include <tenon/ops/convolution.hpp>

namespace tenon::detail {

void infer_with_filters(const void* plain, void (*infer)(const void*, Inference&),
                        const Ints& filters, Inference& types);
AxisMap axes_with_packed_filters(const Ports& ports);
void lower_with_filters(const Op& plain, const Ints& filters, Lowering& node);

/// Its channels are last. It has the name of `D`, since that is the one that a model's user knows.
template <class D>
struct WithPackedFilters : D {
  static constexpr auto sig = signature({.name = D::sig.name,
                                         .inputs = {"x: f32", "token: i64", "bias?: f32[filters]"},
                                         .outputs = {"y: f32"}});
  /// The shape of the weights.
  Ints filters{};
  static constexpr auto attrs =
      boost::hana::append(D::attrs, field("filters", &WithPackedFilters::filters));

  void infer(Inference& types) const {
    infer_with_filters(static_cast<const D*>(this), running_record<D>.infer, filters, types);
  }
  AxisMap axis_map(const Ports& ports) const { return axes_with_packed_filters(ports); }
  void lower(Lowering& node) const { lower_with_filters(running_op<D>(*this), filters, node); }
};

}  // namespace tenon::detail
