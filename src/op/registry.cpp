#include <tenon/op/registry.hpp>

#include "op/attributes.hpp"

namespace tenon {

void Registry::Table::add(detail::Records more) {
  for (const detail::OpRecord* record : more) {
    records.emplace(record->sig->name, record);
    for (const std::string_view alias : record->sig->aliases) records.emplace(alias, record);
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

std::vector<Op> Registry::all() const {
  std::vector<Op> ops;
  if (!table_) return ops;
  for (const auto& [name, record] : table_->records) {
    if (name == record->sig->name) ops.emplace_back(*record);
  }
  return ops;
}

std::optional<Op> Registry::find(std::string_view name) const {
  if (!table_ || !table_->records.contains(name)) return std::nullopt;
  return Op(*table_->records.at(name));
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
