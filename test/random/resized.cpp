#include "resized.hpp"

#include <cstring>

#include <tenon/tenon.hpp>

#include "hunt.hpp"

namespace tenon::test {
namespace {

/// Its elements are those of `tensor`, repeated as often as need be.
Tensor with_size(const Tensor& tensor, std::int64_t from, std::int64_t to) {
  Ints shape = tensor.shape();
  std::ranges::replace(shape, from, to);
  const Tensor result(tensor.dtype(), shape);
  for (std::int64_t done = 0; done < result.byte_size(); done += tensor.byte_size()) {
    std::memcpy(result.data() + done, tensor.data(),
                std::min(tensor.byte_size(), result.byte_size() - done));
  }
  return result;
}

/// Nothing if the graph does not take such inputs.
std::optional<Case> case_with(const Graph& open, const Tensors& inputs) try {
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  return Case{infer_from({types})(open), inputs};
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Graph with_open_sizes(const Graph& source) {
  Graph open(source.registry());
  for (NodeId id = 0; id < source.size(); ++id) {
    Node node = source[id];
    const bool is_fixed = node.op.is<Constant>() || node.op.is<Variable>();
    for (TensorType& type : node.outputs) {
      if (!is_fixed && type.shape.has_rank()) type.shape = Shape::of_rank(type.shape.rank());
    }
    std::vector<AnyValue> inputs;
    for (const Entry input : node.inputs) inputs.push_back(open.value(input));
    open.copy_node(node, inputs);
  }
  for (const auto& [name, entry] : source.outputs()) open.output(name, open.value(entry));
  return open;
}

void check_other_sizes(const Case& subject, std::uint64_t seed, const Backend& backend,
                       Resizings& tally) {
  std::vector<std::int64_t> sizes;
  for (const Tensor& input : subject.inputs) {
    std::ranges::copy_if(input.shape(), std::back_inserter(sizes),
                         [](std::int64_t size) { return size > 1; });
  }
  if (sizes.empty()) return;
  const std::int64_t from = sizes[seed % sizes.size()];
  const Graph open = with_open_sizes(subject.graph);
  Context context(compile(open, {backend}));
  context.run(subject.inputs);
  for (const std::int64_t to : {from + 3, std::int64_t{1}, std::int64_t{0}}) {
    Tensors inputs;
    for (const Tensor& input : subject.inputs) inputs.push_back(with_size(input, from, to));
    const std::optional<Case> resized = case_with(open, inputs);
    const std::optional<Oracle> oracle = resized ? oracle_for(*resized) : std::nullopt;
    if (!oracle) continue;
    const int plans = context.program().plan_count();
    context.reset();
    detail::within([&] { return detail::concat("with ", to, " for ", from); },
                   [&] { oracle->check(context.run(inputs)); });
    ++tally.judged;
    tally.on_first_plan += context.program().plan_count() == plans ? 1 : 0;
  }
}

}  // namespace tenon::test
