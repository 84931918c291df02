#include <tenon/op/registry.hpp>

#include "op/attributes.hpp"

namespace tenon {

void Registry::Table::add(detail::Records more) {
  for (const detail::OpRecord* record : more) {
    const auto enter = [&](std::string_view name) {
      records.insert({{name, record->is_builtin}, record});
    };
    enter(record->sig->name);
    for (const std::string_view alias : record->sig->aliases) enter(alias);
  }
}

void Registry::Table::add(std::span<const detail::Listing> lines,
                          const std::shared_ptr<const void>& value) {
  for (const detail::Listing& line : lines) {
    detail::PropertyValue& held = properties[line.property][line.op];
    if (line.level > held.level) held = {line.level, value};
  }
}

Registry Registry::with_limits(const Limits& limits) const {
  Registry changed = *this;
  changed.limits_ = limits;
  return changed;
}

std::vector<Op> Registry::all_with_shadowed() const {
  std::vector<Op> ops;
  if (!table_) return ops;
  for (const auto& [key, record] : table_->records) {
    if (key.first == record->sig->name) ops.emplace_back(*record);
  }
  return ops;
}

std::vector<Op> Registry::all() const {
  std::vector<Op> ops = all_with_shadowed();
  std::erase_if(ops,
                [&](const Op& op) { return op.record().is_builtin && find(op.name(), false); });
  return ops;
}

std::optional<Op> Registry::find(std::string_view name, bool is_builtin) const {
  if (!table_) return std::nullopt;
  const auto found = table_->records.find({name, is_builtin});
  if (found == table_->records.end()) return std::nullopt;
  return Op(*found->second);
}

std::optional<Op> Registry::find(std::string_view name) const {
  if (std::optional<Op> users = find(name, false)) return users;
  return find(name, true);
}

Op Registry::at(std::string_view name) const {
  if (auto op = find(name)) return *std::move(op);
  fail("the registry has no operator ", detail::in_quotes(name));
}

const detail::PropertyColumn* Registry::column(const void* property) const {
  if (!table_) return nullptr;
  const auto found = table_->properties.find(property);
  return found == table_->properties.end() ? nullptr : &found->second;
}

}  // namespace tenon
