#include "io/mxnet/upgrade.hpp"

#include <tenon/ops/normalisation.hpp>

namespace tenon::detail::mxnet {
namespace {

/// What a file without a version is taken for: 0.8.0.
constexpr int oldest_version = 800;

/// Annotations that were once written without their underscores.
constexpr std::string_view hidden_keys[] = {"ctx_group",       "lr_mult",      "wd_mult",
                                            "force_mirroring", "mirror_stage", "profiler_scope"};

/// Other names, and older operators that compute the same in inference. Pooling_v1 does not.
constexpr std::pair<std::string_view, std::string_view> aliases[] = {
    {"Softmax", "SoftmaxOutput"},
    {"_Plus", "elemwise_add"},
    {"_plus", "elemwise_add"},
    {"_add", "elemwise_add"},
    {"_grad_add", "elemwise_add"},
    {"_Minus", "elemwise_sub"},
    {"_minus", "elemwise_sub"},
    {"_sub", "elemwise_sub"},
    {"_Mul", "elemwise_mul"},
    {"_mul", "elemwise_mul"},
    {"_Div", "elemwise_div"},
    {"_div", "elemwise_div"},
    {"_Power", "_power"},
    {"_Maximum", "_maximum"},
    {"_Minimum", "_minimum"},
    {"_PlusScalar", "_plus_scalar"},
    {"_MinusScalar", "_minus_scalar"},
    {"_RMinusScalar", "_rminus_scalar"},
    {"_MulScalar", "_mul_scalar"},
    {"_DivScalar", "_div_scalar"},
    {"_RDivScalar", "_rdiv_scalar"},
    {"_PowerScalar", "_power_scalar"},
    {"_RPowerScalar", "_rpower_scalar"},
    {"_MaximumScalar", "_maximum_scalar"},
    {"_MinimumScalar", "_minimum_scalar"},
    {"_Equal", "_equal"},
    {"_Not_Equal", "_not_equal"},
    {"_Greater", "_greater"},
    {"_Greater_Equal", "_greater_equal"},
    {"_Lesser", "_lesser"},
    {"_Lesser_Equal", "_lesser_equal"},
    {"_EqualScalar", "_equal_scalar"},
    {"_NotEqualScalar", "_not_equal_scalar"},
    {"_GreaterScalar", "_greater_scalar"},
    {"_GreaterEqualScalar", "_greater_equal_scalar"},
    {"_LesserScalar", "_lesser_scalar"},
    {"_LesserEqualScalar", "_lesser_equal_scalar"},
    {"broadcast_axes", "broadcast_axis"},
    {"broadcast_plus", "broadcast_add"},
    {"broadcast_minus", "broadcast_sub"},
    {"ElementWiseSum", "add_n"},
    {"split", "SliceChannel"},
    {"concat", "Concat"},
    {"reshape", "Reshape"},
    {"flatten", "Flatten"},
    {"cast", "Cast"},
    {"pad", "Pad"},
    {"swapaxes", "SwapAxis"},
    {"flip", "reverse"},
    {"crop", "slice"},
    {"identity", "_copy"},
    {"stop_gradient", "BlockGrad"},
    {"sum_axis", "sum"},
    {"max_axis", "max"},
    {"min_axis", "min"},
    {"BatchNorm_v1", "BatchNorm"},
    {"CuDNNBatchNorm", "BatchNorm"},
    {"Convolution_v1", "Convolution"}};

constexpr int first_statistic = 3;

int version_of(const SymbolGraph& symbol) {
  return symbol.attrs.contains("mxnet_version") ? symbol.attrs.get<int>("mxnet_version")
                                                : oldest_version;
}

void move_key(Dictionary& from, const std::string& key, Dictionary& to, const std::string& as) {
  if (const auto entry = from.extract(key)) to[as] = entry.mapped();
}

/// `lr_mult` becomes `__lr_mult__`, and `weight_lr_mult` becomes that of the input `weight`.
void hide_keys(SymbolGraph& symbol, SymbolNode& node, const InputNames& inputs) {
  for (const std::string_view key : hidden_keys) {
    const std::string hidden = concat("__", key, "__");
    move_key(node.attrs, std::string(key), node.attrs, hidden);
    for (int i = 0; i < inputs.size() && i < std::ssize(node.inputs); ++i) {
      SymbolNode& input = symbol.nodes[node.inputs[i].node];
      if (input.is_variable())
        move_key(node.attrs, concat(inputs[i], "_", key), input.attrs, hidden);
    }
  }
}

void add_statistics(SymbolGraph& symbol, NodeId id, const InputNames& inputs) {
  if (symbol.nodes[id].inputs.size() != first_statistic) return;
  for (const std::string_view input : inputs.slice(first_statistic, inputs.size())) {
    symbol.nodes[id].inputs.push_back({static_cast<NodeId>(symbol.nodes.size())});
    symbol.nodes.push_back({"null", concat(symbol.nodes[id].name, "_", input)});
  }
}

void initialise_statistics(SymbolGraph& symbol, const SymbolNode& node) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    SymbolNode& input = symbol.nodes[node.inputs[i].node];
    if (input.is_variable()) input.attrs.merge(ops::BatchNorm{}.input_annotations(i));
  }
}

void upgrade_parameters(SymbolNode& node, int version) {
  if (version < 905 && (node.op == "argmin" || node.op == "argmax")) {
    const auto axis = node.attrs.find("axis");
    if (axis != node.attrs.end() && axis->second == "-1") node.attrs.erase(axis);
  }
  // `param` lists every parameter, so one without this key is from when sizes were rounded up.
  if (version < 900 && node.op == "Pooling" && node.has_param) {
    node.attrs.emplace("pooling_convention", "full");
  }
}

}  // namespace

std::string_view canonical_name(std::string_view op) {
  for (const auto& [alias, current] : aliases) {
    if (op == alias) return current;
  }
  return op;
}

void upgrade(SymbolGraph& symbol, const MappingTable& mappings) {
  const int version = version_of(symbol);
  for (NodeId id = 0; id < std::ssize(symbol.nodes); ++id) {
    symbol.nodes[id].op = std::string(canonical_name(symbol.nodes[id].op));
    const auto mapping = mappings.find(symbol.nodes[id].op);
    const InputNames inputs = mapping != mappings.end() ? mapping->second.inputs : InputNames();
    hide_keys(symbol, symbol.nodes[id], inputs);
    if (symbol.nodes[id].op == "BatchNorm") {
      if (version < 900) add_statistics(symbol, id, inputs);
      if (version < 904) initialise_statistics(symbol, symbol.nodes[id]);
    }
    upgrade_parameters(symbol.nodes[id], version);
  }
}

bool is_annotation(const SymbolNode& node, const std::string& key) {
  const auto is_suffix = [&](std::string_view hidden) { return key.ends_with(hidden); };
  return (key.starts_with("__") && key.ends_with("__")) || node.remarks.contains(key) ||
         std::ranges::any_of(hidden_keys, is_suffix);
}

}  // namespace tenon::detail::mxnet
