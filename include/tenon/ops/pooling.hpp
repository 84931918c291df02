#pragma once

/// Pooling over windows or whole images, and its gradients:
///
///     g.add(ops::MaxPool{.kernel = {2, 2}, .strides = {2, 2}}, x)

#include <tenon/graph/graph.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace ops {

struct MaxPool {
  static constexpr auto sig = signature({.name = "MaxPool",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The largest value in each window."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  static constexpr auto attrs = detail::window_fields<MaxPool>(field(
      "ceil_mode", &MaxPool::ceil_mode, {.doc = "The last window may reach past the padding."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Reach> reach(const Ports& ports, int axis) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct AveragePool {
  static constexpr auto sig = signature({.name = "AveragePool",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The mean of each window."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  bool count_padding = false;
  static constexpr auto attrs = detail::window_fields<AveragePool>(
      field("ceil_mode", &AveragePool::ceil_mode),
      field("count_padding", &AveragePool::count_padding, {.doc = "Padding counts as zeros."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Reach> reach(const Ports& ports, int axis) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct LpPool {
  static constexpr auto sig = signature({.name = "LpPool",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The p-norm of each window."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  int p = 2;
  static constexpr auto attrs = detail::window_fields<LpPool>(
      field("ceil_mode", &LpPool::ceil_mode), field("p", &LpPool::p, {.min = 1}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct ArgMaxPool {
  static constexpr auto sig =
      signature({.name = "ArgMaxPool",
                 .types = {"T: reals"},
                 .inputs = {"x: T"},
                 .outputs = {"positions: i64"},
                 .doc = "Where MaxPool first finds each value, counting through all of x."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  bool column_major = false;
  static constexpr auto attrs = detail::window_fields<ArgMaxPool>(
      field("ceil_mode", &ArgMaxPool::ceil_mode),
      field("column_major", &ArgMaxPool::column_major,
            {.doc = "Within an image, the first axis counts fastest."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct MaxUnpool {
  static constexpr auto sig =
      signature({.name = "MaxUnpool",
                 .types = {"T: reals"},
                 .inputs = {"x: T[...]", "positions: i64[...] // As ArgMaxPool gives them."},
                 .outputs = {"y: T"},
                 .doc = "Zeros, with the values of x at the positions."});
  Ints kernel{};
  Ints strides{};
  Ints pads{};
  Ints shape{};
  static constexpr auto attrs =
      fields(field("kernel", &MaxUnpool::kernel, {.min = 1, .max = 1 << 30}),
             field("strides", &MaxUnpool::strides, {.min = 1, .max = 1 << 30}),
             field("pads", &MaxUnpool::pads, {.min = 0, .max = 1 << 30}),
             field("shape", &MaxUnpool::shape,
                   {.min = 0,
                    .doc = "Of y. By default it is the smallest, channels first, that the window "
                           "pools to that of x."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue positions) const;
};

struct MaxPoolGradient {
  static constexpr auto sig = signature(
      {.name = "MaxPoolGradient",
       .types = {"T: floats"},
       .inputs = {"x: T", "gradient: T // Of the MaxPool's output."},
       .outputs = {"y: T"},
       .doc =
           "The gradient of x through the MaxPool that has these attributes. A window's gradient "
           "goes to its first NaN, or else to the first of its largest values."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  static constexpr auto attrs =
      detail::window_fields<MaxPoolGradient>(field("ceil_mode", &MaxPoolGradient::ceil_mode));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
  static std::vector<Rule> rules();
};

struct AveragePoolGradient {
  static constexpr auto sig =
      signature({.name = "AveragePoolGradient",
                 .types = {"T: floats"},
                 .inputs = {"gradient: T // Of the AveragePool's output."},
                 .outputs = {"y: T"},
                 .doc = "The gradient of the input of the AveragePool that has these attributes."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  bool ceil_mode = false;
  bool count_padding = false;
  Ints sizes{};
  static constexpr auto attrs = detail::window_fields<AveragePoolGradient>(
      field("ceil_mode", &AveragePoolGradient::ceil_mode),
      field("count_padding", &AveragePoolGradient::count_padding),
      field("sizes", &AveragePoolGradient::sizes,
            {.min = 0, .max = 1 << 30, .doc = "Those of y's spatial axes."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  PortLayouts layouts(const Ports& ports, std::span<const Layout> previous) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct GlobalMaxPool {
  static constexpr auto sig = signature({.name = "GlobalMaxPool",
                                         .types = {"T: reals"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "ReduceMax over all axes but the first two."});

  AnyValue compose(AnyValue x) const;
};

struct GlobalAveragePool {
  static constexpr auto sig = signature({.name = "GlobalAveragePool",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "ReduceMean over all axes but the first two."});

  AnyValue compose(AnyValue x) const;
};

struct GlobalLpPool {
  static constexpr auto sig = signature({.name = "GlobalLpPool",
                                         .types = {"T: floats"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The p-norm over all axes but the first two."});
  int p = 2;
  static constexpr auto attrs = fields(field("p", &GlobalLpPool::p, {.min = 1}));

  AnyValue compose(AnyValue x) const;
};

inline constexpr auto pooling =
    operators<MaxPool, AveragePool, LpPool, ArgMaxPool, MaxUnpool, MaxPoolGradient,
              AveragePoolGradient, GlobalMaxPool, GlobalAveragePool, GlobalLpPool>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::pooling)&);

}  // namespace tenon
