#include "graph/layouts.hpp"

#include <algorithm>

#include "op/axes.hpp"

namespace tenon::detail {
namespace {

Layout layout_of(const Ports& ports, int i) {
  return ports.has_input(i) ? ports.input_type(i).layout : Layout();
}

/// An elementwise operator takes the layout of its input of highest rank, if all the others can be
/// converted to that.
std::optional<PortLayouts> elementwise_request(const Ports& ports, bool has_previous) {
  Layout lead;
  for (int i = 0; i < ports.input_count(); ++i) {
    if (layout_of(ports, i).without_blocks().rank() > lead.without_blocks().rank())
      lead = layout_of(ports, i);
  }
  PortLayouts request{{}, {lead}};
  for (int i = 0; i < ports.input_count(); ++i) {
    const Shape& shape = ports.input(i);
    const Layout own = layout_of(ports, i);
    const bool is_scalar = shape.has_rank() && shape.rank() == 0;
    const bool adopts = !has_previous && (!shape.has_rank() || shape.rank() == lead.rank());
    // An axis of size 1 broadcasts, which it could not once it was cut into blocks.
    const bool broadcasts = own != lead && lead != lead.without_blocks() &&
                            std::ranges::any_of(shape, [](const Dim& dim) { return dim.is(1); });
    if (!is_scalar && (broadcasts || !(own.defined() ? own.is_convertible_to(lead) : adopts))) {
      return std::nullopt;
    }
    request.inputs.push_back(is_scalar ? Layout() : lead);
  }
  return request;
}

/// Inputs that must agree in shape, or in all axes but some, must agree in layout too.
PortLayouts agreeing_request(const Op& op, const Ports& ports) {
  PortLayouts request;
  Layout lead;
  for (int i = 0; i < ports.input_count(); ++i) {
    const bool must_agree =
        op.sig().input(i).dims == "[...]" || !op.record().along.attribute.empty();
    const Layout own = must_agree ? layout_of(ports, i) : Layout();
    if (!lead.defined()) lead = own;
    request.inputs.push_back(own.is_convertible_to(lead) ? lead : Layout());
  }
  return request;
}

/// Returns `own` if it is among `choices`, such as "NHWC|NCHW", and otherwise the first choice.
Layout pick(std::string_view choices, const Layout& own) {
  for (int i = 0; i < choice_count(choices); ++i) {
    if (choice_name(choices, i) == to_string(own)) return own;
  }
  return choices.empty() ? Layout() : Layout(choice_name(choices, 0));
}

/// The layouts that a node needs. If the registry accepts only another layout than the operator was
/// written for, this changes `op` to run in that one, and leaves the old needs in `as_written`.
PortLayouts request_of(Op& op, const Ports& ports, std::span<const Layout> previous,
                       const Registry& registry, std::vector<Layout>& as_written) {
  const OpRecord& record = op.record();
  const auto* accepted = registry.property<AcceptedLayouts>(op);
  if (record.layouts != nullptr) {
    PortLayouts own = record.layouts(op.descriptor(), ports, previous);
    const Layout wanted =
        accepted != nullptr ? pick(accepted->inputs[0], layout_of(ports, 0)) : Layout();
    if (!wanted.defined() || wanted == own.inputs.at(0)) return own;
    const Permutation order = Permutation::between(own.inputs[0], wanted);
    const auto other =
        record.relayout != nullptr ? record.relayout(op.descriptor(), ports, order) : std::nullopt;
    if (!other || other->inputs.at(0) != order) fail("it cannot run in layout ", wanted);
    op = other->op;
    as_written = own.inputs;
    return op.record().layouts(op.descriptor(), ports, previous);
  }
  if (accepted != nullptr) {
    PortLayouts request{{}, {pick(accepted->output, {})}};
    for (const std::string_view choices : accepted->inputs) {
      request.inputs.push_back(
          pick(choices, layout_of(ports, static_cast<int>(request.inputs.size()))));
    }
    return request;
  }
  const bool has_previous = std::ranges::any_of(previous, &Layout::defined);
  if (record.trace != nullptr) {
    if (auto request = elementwise_request(ports, has_previous)) return *std::move(request);
  }
  if (!has_previous) return agreeing_request(op, ports);
  return {{previous.begin(), previous.end()}, {}};
}

}  // namespace

LaidOut lay_out(const Op& op, const std::vector<AnyValue>& inputs, std::span<const Layout> previous,
                bool may_reorder) {
  const auto is_labelled = [](AnyValue input) { return input && input.type().layout.defined(); };
  const auto labelled = std::ranges::find_if(inputs, is_labelled);
  LaidOut result{op, inputs, {}};
  if (labelled == inputs.end()) return result;
  Graph& graph = labelled->graph();

  std::vector<std::optional<TensorType>> types(inputs.size() - op.deferred_count());
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (inputs[i]) types[i] = inputs[i].type();
  }
  std::vector<Layout> as_written;
  const PortLayouts request =
      request_of(result.op, Ports(types, {}), previous, graph.registry(), as_written);
  for (std::size_t i = 0; i < std::min(request.inputs.size(), types.size()); ++i) {
    const Layout& wanted = request.inputs[i];
    if (!inputs[i] || !wanted.defined() || inputs[i].type().layout == wanted) continue;
    if (!may_reorder) return {op, inputs, {}};
    // An input without a layout is taken to have the one that the node was written for.
    if (i < as_written.size())
      graph.refine(inputs[i].entry(),
                   {.layout = is_labelled(inputs[i]) ? Layout() : as_written[i]});
    result.inputs[i] = graph.reorder(inputs[i], wanted);
  }
  result.outputs = request.outputs;
  return result;
}

void derive_layouts(const Op& op, Inference& types) {
  const std::optional<AxisMap> map = axis_map(op, types);
  std::map<std::int64_t, Layout::Axis> names;
  for (int i = 0; map && i < types.input_count(); ++i) {
    const Layout layout = layout_of(types, i);
    for (int axis = 0; axis < layout.rank(); ++axis)
      names.try_emplace(map->inputs[i][axis], layout[axis]);
  }
  for (int i = 0; i < types.output_count(); ++i) {
    std::vector<Layout::Axis> axes;
    if (op.sig().output(i).dims == "[...]" && op.sig().input(0).dims == "[...]") {
      std::ranges::copy(layout_of(types, 0), std::back_inserter(axes));
    } else if (map && std::ranges::all_of(map->outputs[i],
                                          [&](auto label) { return names.contains(label); })) {
      for (const std::int64_t label : map->outputs[i]) axes.push_back(names[label]);
    }
    if (Layout::is_valid(axes)) types.refine_output_type(i, {.layout = Layout(axes)});
  }
}

}  // namespace tenon::detail
