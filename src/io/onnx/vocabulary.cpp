#include "io/onnx/vocabulary.hpp"

#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

/// A later one might change what an operator means.
constexpr std::int64_t newest_opset = 29;
constexpr std::int64_t newest_ml_opset = 5;

}  // namespace

struct Vocabulary::Search {
  std::set<std::string> missing;
  std::set<const FunctionProto*> seen;
  std::int64_t newest = 0;
  bool has_ml = false;
};

Vocabulary::Vocabulary(const Registry& registry, const Functions& functions)
    : mappings_(mappings_of<Mapping>(registry)), functions_(functions) {
  for (const auto& [name, mapping] : mappings_) {
    if (mapping.trees != nullptr) trees_ = mapping.trees;
  }
  for (const Op& op : registry.all_with_shadowed()) {
    const auto* given = registry.property<OnnxName>(op);
    if (given == nullptr) continue;
    const std::string_view name = given->name.empty() ? op.name() : given->name;
    const auto [entry, is_new] = named_.try_emplace({canonical_domain(given->domain), name}, op);
    require(is_new, "the registry gives ", entry->second.name(), " and ", op.name(),
            " the same ONNX name");
  }
}

void Vocabulary::check(const ModelProto& model) const {
  Search state;
  search(model.graph, model.opset, state);
  // Searching a function may add others.
  for (std::set<const FunctionProto*> done; done.size() < state.seen.size();) {
    for (const FunctionProto* function : std::set(state.seen)) {
      if (done.insert(function).second) search(function->body, function->opset, state);
    }
  }
  if (!state.missing.empty()) {
    throw Unsupported("unsupported operators: " + join(state.missing, ", "));
  }
  if (state.newest > newest_opset) {
    throw Unsupported(concat("opset ", state.newest, " is newer than ", newest_opset,
                             ", the newest that is supported"));
  }
  if (state.has_ml && model.ml_opset > newest_ml_opset) {
    throw Unsupported(concat("opset ", model.ml_opset, " of ai.onnx.ml is newer than ",
                             newest_ml_opset, ", the newest that is supported"));
  }
}

void Vocabulary::search(const GraphProto& graph, std::int64_t opset, Search& state) const {
  state.newest = std::max(state.newest, opset);
  for (const NodeProto& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) search(*attribute.graph, opset, state);
    }
    if (named_.contains({node.domain, node.op})) continue;
    state.has_ml = state.has_ml || node.domain == "ai.onnx.ml";
    const std::string name = qualified_name(node.domain, node.op);
    if (const FunctionProto* function = function_for(node)) {
      state.seen.insert(function);
    } else if (const Mapping* mapping = mapping_for(node, opset); mapping == nullptr) {
      const bool is_plain = std::ranges::all_of(name, [](char c) { return c > ' '; });
      state.missing.insert(is_plain ? name : in_quotes(name));
    } else if (node.domain.empty() && opset < mapping->since) {
      state.missing.insert(concat(name, " of opset ", opset));
    }
  }
}

const Mapping* Vocabulary::mapping_for(const NodeProto& node, std::int64_t opset) const {
  const Mapping* old =
      node.domain.empty() && opset <= 6 ? find(qualified_name("opset6", node.op)) : nullptr;
  return old != nullptr ? old : find(qualified_name(node.domain, node.op));
}

const FunctionProto* Vocabulary::function_for(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op, node.overload});
  if (found == functions_.end() || named_.contains({node.domain, node.op})) return nullptr;
  return &found->second;
}

NodeImport::Values Vocabulary::convert(const NodeProto& proto, NodeImport& node) const {
  const auto named = named_.find({proto.domain, proto.op});
  if (named != named_.end()) return convert_directly(named->second, node);
  const Mapping* mapping = mapping_for(proto, node.opset());
  if (mapping == nullptr) throw Unsupported("the operator is not supported");
  return trees_ != nullptr ? trees_->convert(*mapping, node, *this) : mapping->convert(node);
}

const Mapping* Vocabulary::find(std::string_view name) const {
  const auto found = mappings_.find(name);
  return found != mappings_.end() ? &found->second : nullptr;
}

std::vector<std::string_view> Vocabulary::operator_names() const {
  std::set<std::string_view> names;
  for (const auto& [name, mapping] : mappings_) {
    if (name.find('.') == std::string_view::npos) names.insert(name);
  }
  for (const auto& [key, op] : named_) {
    if (key.first.empty()) names.insert(key.second);
  }
  return {names.begin(), names.end()};
}

}  // namespace tenon::detail::onnx
