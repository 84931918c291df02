#pragma once

#include <tenon/graph/graph.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace ops {

struct Conv {
  static constexpr auto sig = signature(
      {.name = "Conv",
       .types = {"T: floats"},
       .inputs = {"x: T", "weights: T", "bias?: T[filters]"},
       .outputs = {"y: T"},
       .doc = "Convolution (strictly, cross-correlation) over 1 to 3 axes. The weights are laid "
              "out like x, with filters in place of the batch, and they imply the kernel."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  std::int64_t groups = 1;
  static constexpr auto attrs = detail::window_fields<Conv>(
      field("groups", &Conv::groups, {.min = 1, .doc = "Each filter sees one group of channels."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  static std::vector<Rule> rules();
};

inline constexpr auto convolution = operators<Conv>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::convolution)&);

}  // namespace tenon
