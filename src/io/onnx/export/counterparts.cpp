/// The built-in operators that ONNX has counterparts of. All others are written as their parts.

#include <tenon/ops/builtins.hpp>

#include "graph/infer.hpp"
#include "io/onnx/export/node.hpp"
#include "ops/contraction.hpp"
#include "ops/control.hpp"
#include "ops/window.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Integers = std::vector<std::int64_t>;

Integers integers(const Ints& list) { return {list.begin(), list.end()}; }
std::int64_t flag(bool value) { return value ? 1 : 0; }

Attribute plain_attribute(const AttributeValue& value) {
  if (const auto* real = std::get_if<double>(&value)) return static_cast<float>(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  return std::get<std::int64_t>(value);
}

/// One whose name, ports and attributes are the same in both worlds.
Names directly(const NodeExport& n) {
  Attributes attributes;
  for (const std::string_view name : n.node.op.attribute_names()) {
    attributes[name] = plain_attribute(n.node.op.attribute(name));
  }
  return {n.out.add(n.node.op.name(), n.inputs, attributes)};
}

/// A formula, which goes as its primitives in the types that its counterpart may lack.
Names if_real(const NodeExport& n) {
  const DType dtype = n.ports.input_type(n.ports.input_count() - 1).element();
  return dtype == DType::f32 || dtype == DType::f16 ? directly(n) : write_formula_parts(n);
}

Names unchanged(const NodeExport& n) { return {n.inputs[0]}; }

Names cast(const NodeExport& n) {
  const DType to = n.ports.output_type(0).element();
  if (is_complex(to) || is_complex(n.ports.input_type(0).element())) return write_formula_parts(n);
  return {n.out.cast(n.inputs[0], to)};
}

Names reshape(const NodeExport& n) {
  return {n.out.add("Reshape", {n.inputs[0], n.argument("shape", DType::i64, true)},
                    {{"allowzero", flag(!n.op<Reshape>().copy_zeros)}})};
}

Names unsqueeze(const NodeExport& n) {
  const std::string axes = n.argument("axes");
  return axes.empty() ? unchanged(n) : Names{n.out.add("Unsqueeze", {n.inputs[0], axes})};
}

Names einsum(const NodeExport& n) {
  const std::string& equation = n.node.op.as<Einsum>()->equation;
  Names factors = n.inputs;
  for (auto factor = factors.begin();
       const Ints& axes : missing_broadcast_axes(equation, n.ports)) {
    if (!axes.empty()) *factor = n.out.add("Unsqueeze", {*factor, n.out.list(axes)});
    ++factor;
  }
  return {n.out.add("Einsum", factors, {{"equation", equation}})};
}

Names squeeze(const NodeExport& n) {
  return {n.out.add("Squeeze", {n.inputs[0], n.argument("axes")})};
}

Names expand(const NodeExport& n) {
  return {n.out.add("Expand", {n.inputs[0], n.argument("shape", DType::i64, true)})};
}

std::string transposed(GraphWriter& out, const std::string& x, const Ints& order) {
  return out.add("Transpose", {x},
                 order.empty() ? Attributes() : Attributes{{"perm", integers(order)}});
}

Names transpose(const NodeExport& n) {
  return {transposed(n.out, n.inputs[0], n.op<Transpose>().perm)};
}

Names shape_of(const NodeExport& n) {
  const auto& op = n.op<ShapeOf>();
  return {n.out.add("Shape", n.inputs, {{"start", op.start}, {"end", op.end}})};
}

Names range(const NodeExport& n) {
  const DType dtype = n.ports.output_type(0).element();
  const DType wide = is_integer(dtype) ? DType::i64 : DType::f64;
  const Names ends{n.argument("start", wide), n.argument("limit", wide), n.argument("step", wide)};
  return {n.out.cast(n.out.add("Range", ends), dtype)};
}

Names split(const NodeExport& n) {
  const std::string sizes = n.argument("sizes");
  Attributes attributes{{"axis", n.op<Split>().axis}};
  if (sizes.empty()) attributes["num_outputs"] = std::int64_t{n.ports.output_count()};
  return n.out.add_several("Split", {n.inputs[0], sizes}, n.ports.output_count(), attributes);
}

Names slice(const NodeExport& n) {
  const Names inputs{n.inputs[0], n.argument("starts"), n.argument("ends"), n.argument("axes"),
                     n.argument("steps")};
  return inputs[1].empty() ? unchanged(n) : Names{n.out.add("Slice", inputs)};
}

Names pad(const NodeExport& n) {
  const Names inputs{n.inputs[0], n.argument("pads", DType::i64, true),
                     n.ports.has_input(1) ? n.inputs[1] : "", n.argument("axes")};
  return {n.out.add("Pad", inputs, {{"mode", plain_attribute(n.node.op.attribute("mode"))}})};
}

/// GatherElements does not broadcast.
Names pick(const NodeExport& n) {
  GraphWriter& out = n.out;
  const std::string first = out.list({0});
  const std::string indices = out.add("Unsqueeze", {n.inputs[1], first});
  const std::string x = out.add("Expand", {n.inputs[0], out.add("Shape", {indices})});
  const std::string others = out.add("Shape", {x}, {{"start", std::int64_t{1}}});
  return {out.add("Squeeze",
                  {out.add("GatherElements", {x, out.add("Expand", {indices, others})}), first})};
}

Names arg_sort(const NodeExport& n) {
  const auto& op = n.op<ArgSort>();
  const std::string count = op.count >= 0
                                ? n.out.list({op.count})
                                : n.out.add("Shape", {n.inputs[0]}, {{"start", std::int64_t{-1}}});
  const bool is_boolean = n.ports.input_type(0).dtype == DType::boolean;
  const std::string x = is_boolean ? n.out.cast(n.inputs[0], DType::i32) : n.inputs[0];
  return {n.out.add_several("TopK", {x, count}, 2, {{"largest", flag(op.descending)}})[1]};
}

Names scatter_rows(const NodeExport& n) {
  const std::string rows = n.out.add("Unsqueeze", {n.inputs[2], n.out.list({1})});
  return {n.out.add("ScatterND", {n.inputs[0], rows, n.inputs[1]},
                    {{"reduction", plain_attribute(n.node.op.attribute("reduction"))}})};
}

Names reduce(const NodeExport& n) {
  const bool keeps = std::get<bool>(n.node.op.attribute("keep_dims"));
  return {
      n.out.add(n.node.op.name(), {n.inputs[0], n.argument("axes")}, {{"keepdims", flag(keeps)}})};
}

Names matmul(const NodeExport& n) {
  Names inputs = n.inputs;
  for (const int i : {0, 1}) {
    if (!(i == 0 ? n.op<MatMul>().transpose_a : n.op<MatMul>().transpose_b)) continue;
    Ints order = iota(n.ports.input(i).rank());
    if (order.size() > 1) std::swap(order.back(), order[order.size() - 2]);
    inputs[i] = transposed(n.out, inputs[i], order);
  }
  return {n.out.add("MatMul", inputs)};
}

Names batch_norm(const NodeExport& n) {
  const auto& op = n.op<BatchNorm>();
  return {n.out.add("BatchNormalization", n.inputs,
                    {{"epsilon", op.epsilon}, {"momentum", op.momentum}})};
}

template <class D>
Names softmax(const NodeExport& n) {
  return {n.out.add(D::sig.name, n.inputs, {{"axis", n.op<D>().axis}})};
}

template <class D>
Names quantise(const NodeExport& n) {
  const auto& op = n.op<D>();
  Attributes attributes{{"axis", op.axis}, {"block_size", op.block_size}};
  if constexpr (std::is_same_v<D, Quantise>) attributes["saturate"] = flag(op.saturate);
  return {n.out.add(std::is_same_v<D, Quantise> ? "QuantizeLinear" : "DequantizeLinear", n.inputs,
                    attributes)};
}

/// For automatic padding with dilation, which ONNX Runtime refuses or gets wrong.
template <class D>
Ints explicit_pads(const D& op, const Ports& ports) {
  const int rank = ports.input(0).rank();
  Shape x = ports.input(0);
  x[0] = x[channel_axis(op.channels)] = 1;
  const Shape taps = ports.has_input(1)
                         ? to_channels_last(op.channels, rank)(ports.input(1)).slice(1, rank - 1)
                         : Shape(op.kernel);
  const Window window = SlidingWindow(op, rank, taps).for_engine(x.sizes());
  const auto own = [&](const Window::Triple& all) {
    return Ints::from(std::span(all).last(rank - 2));
  };
  return own(window.pad_begin) + own(window.pad_end);
}

/// ONNX's windows are channels-first.
template <class D>
Names windowed(const NodeExport& n) {
  const auto& op = n.op<D>();
  Attributes attributes;
  const auto add_list = [&](std::string_view name, const Ints& list) {
    if (!list.empty()) attributes[name] = integers(list);
  };
  add_list("strides", op.strides);
  add_list("dilations", op.dilations);
  add_list("pads", op.pads);
  if constexpr (std::is_same_v<D, ConvTranspose>) {
    add_list("output_padding", op.output_padding);
    add_list("output_shape", op.sizes);
  } else {
    add_list("kernel_shape", op.kernel);
    if (op.auto_pad != AutoPad::none && !op.dilations.empty() &&
        std::ranges::max(op.dilations) > 1) {
      add_list("pads", explicit_pads(op, n.ports));
    } else if (op.auto_pad != AutoPad::none) {
      attributes.erase("pads");
      attributes["auto_pad"] =
          std::string(op.auto_pad == AutoPad::same_upper ? "SAME_UPPER" : "SAME_LOWER");
    }
  }
  if constexpr (requires { op.groups; }) attributes["group"] = op.groups;
  if constexpr (requires { op.ceil_mode; }) {
    attributes["ceil_mode"] = flag(op.ceil_mode);
    // Before it, a last window may start beyond the input.
    if (op.ceil_mode) n.out.model().need_opset(22);
  }
  if constexpr (requires { op.count_padding; })
    attributes["count_include_pad"] = flag(op.count_padding);
  if (op.channels == Channels::first) return {n.out.add(D::sig.name, n.inputs, attributes)};

  const int rank = n.ports.input(0).rank();
  const Permutation to_last = Permutation::channels_last(rank);
  Names inputs = n.inputs;
  for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 2); ++i) {
    inputs[i] = transposed(n.out, inputs[i], to_last.inverse().axes(rank));
  }
  return {transposed(n.out, n.out.add(D::sig.name, inputs, attributes), to_last.axes(rank))};
}

Names fused(const NodeExport& n) {
  return write_nodes(n.out, specialise(n.op<Fused>().body, n.ports), n.inputs);
}

GraphMessage finished(GraphWriter out, const Graph& graph, const Names& inputs) {
  const Names results = write_nodes(out, graph, inputs);
  // An output must be computed inside its graph.
  for (std::size_t i = 0; i < results.size(); ++i) {
    out.output(out.add("Identity", {results[i]}), graph.type(graph.outputs()[i].entry));
  }
  return std::move(out).finish("subgraph");
}

Names branch(const NodeExport& n) {
  const auto written = [&](const Subgraph& subgraph) {
    const Graph graph = try_specialise(subgraph, n.ports).value_or(*subgraph);
    return finished(GraphWriter(n.out.model()), graph,
                    {n.inputs.end() - std::ssize(graph.inputs()), n.inputs.end()});
  };
  const auto& op = n.op<If>();
  return n.out.add_several(
      "If", {n.inputs[0]}, n.ports.output_count(),
      {{"then_branch", written(op.then_branch)}, {"else_branch", written(op.else_branch)}});
}

/// ONNX's body takes the condition too, and sees the arguments that are not carried where they are.
Names loop(const NodeExport& n) {
  const auto& op = n.op<Loop>();
  const Graph body = specialise_body(op, n.ports);
  ModelWriter& model = n.out.model();
  GraphWriter out(model);
  const auto declared = [&](const TensorType& type) {
    const std::string name = model.fresh_name("carried");
    out.input(name, type);
    return name;
  };
  Names inputs{declared({DType::i64, Shape()})};
  declared({DType::boolean, Shape()});
  for (int i = 0; i < op.carried; ++i) {
    inputs.push_back(declared(body.type({body.inputs()[body_controls + i]})));
  }
  const auto fixed = n.inputs.begin() + loop_controls + op.carried;
  inputs.insert(inputs.end(), fixed, n.inputs.end());

  const auto scalar = [&](const std::string& x) {
    return n.out.add("Reshape", {x, n.out.list({})});
  };
  Names arguments{scalar(n.inputs[1]), scalar(n.inputs[0])};
  arguments.insert(arguments.end(), n.inputs.begin() + loop_controls, fixed);
  return n.out.add_several("Loop", arguments, n.ports.output_count(),
                           {{"body", finished(std::move(out), body, inputs)}});
}

template <class... Ds>
bool is_among(const Op& op) {
  return ((op.record().tag == &type_tag<Ds>) || ...);
}

}  // namespace

Writer writer_of(const Op& op) {
  if (const auto* norm = op.as<BatchNorm>()) return norm->axis == 1 ? batch_norm : nullptr;
  if (const auto* each = op.as<Softmax>()) return each->flatten ? nullptr : softmax<Softmax>;
  if (const auto* each = op.as<LogSoftmax>()) return each->flatten ? nullptr : softmax<LogSoftmax>;
  if (is_among<Identity, Barrier, Copy, StopGradient>(op)) return unchanged;
  if (is_among<Concat, Gather, Flatten, GlobalAveragePool, GlobalMaxPool>(op)) return directly;
  if (is_among<Relu, LeakyRelu, Elu, Selu, Sigmoid, HardSigmoid, HardSwish, Softplus, Gelu, Sign>(
          op))
    return if_real;
  if (is_among<ReduceSum, ReduceMean, ReduceProd, ReduceMin, ReduceMax>(op)) return reduce;
  const std::pair<bool, Writer> others[] = {{is_among<Cast>(op), cast},
                                            {is_among<Reshape>(op), reshape},
                                            {is_among<Unsqueeze>(op), unsqueeze},
                                            {is_among<Squeeze>(op), squeeze},
                                            {is_among<Expand>(op), expand},
                                            {is_among<Transpose>(op), transpose},
                                            {is_among<ShapeOf>(op), shape_of},
                                            {is_among<Range>(op), range},
                                            {is_among<Split>(op), split},
                                            {is_among<Slice>(op), slice},
                                            {is_among<Pad>(op), pad},
                                            {is_among<Pick>(op), pick},
                                            {op.is<ArgSort>(), arg_sort},
                                            {op.is<ScatterRows>(), scatter_rows},
                                            {is_among<MatMul>(op), matmul},
                                            {is_among<Einsum>(op), einsum},
                                            {is_among<Quantise>(op), quantise<Quantise>},
                                            {is_among<Dequantise>(op), quantise<Dequantise>},
                                            {is_among<Conv>(op), windowed<Conv>},
                                            {is_among<ConvTranspose>(op), windowed<ConvTranspose>},
                                            {is_among<MaxPool>(op), windowed<MaxPool>},
                                            {is_among<AveragePool>(op), windowed<AveragePool>},
                                            {is_among<Fused>(op), fused},
                                            {is_among<If>(op), branch},
                                            {is_among<Loop>(op), loop}};
  const auto* found = std::ranges::find(others, true, &std::pair<bool, Writer>::first);
  return found == std::end(others) ? nullptr : found->second;
}

}  // namespace tenon::detail::onnx
