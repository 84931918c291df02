#include <tenon/op/registry.hpp>

#include "op/attributes.hpp"

namespace tenon {
namespace {

std::string_view name_of(const detail::OpRecord* record) { return record->sig->name; }

/// Sorts by operator and property, with the highest priority first.
auto rank(const void* op, const void* property, int level) {
  return std::tuple(std::bit_cast<std::uintptr_t>(op), std::bit_cast<std::uintptr_t>(property),
                    -level);
}

constexpr auto rank_of = [](const auto& entry) {
  return rank(entry.first.op, entry.first.property, entry.first.level);
};

}  // namespace

void Registry::adopt(Table table) {
  std::ranges::sort(table.records, {}, name_of);
  table.records.erase(std::unique(table.records.begin(), table.records.end()), table.records.end());
  std::ranges::sort(table.properties, {}, rank_of);
  table_ = std::make_shared<const Table>(std::move(table));
}

std::vector<Op> Registry::all() const {
  std::vector<Op> ops;
  if (!table_) return ops;
  for (const detail::OpRecord* record : table_->records) ops.emplace_back(*record);
  return ops;
}

std::optional<Op> Registry::find(std::string_view name) const {
  if (!table_) return std::nullopt;
  const auto found = std::ranges::lower_bound(table_->records, name, {}, name_of);
  if (found == table_->records.end() || name_of(*found) != name) return std::nullopt;
  return Op(**found);
}

Op Registry::at(std::string_view name) const {
  if (auto op = find(name)) return *std::move(op);
  fail("the registry has no operator ", detail::in_quotes(name));
}

const void* Registry::find(const void* op, const void* property) const {
  if (!table_) return nullptr;
  const auto found = std::ranges::lower_bound(
      table_->properties, rank(op, property, std::numeric_limits<int>::max()), {}, rank_of);
  const bool present = found != table_->properties.end() && found->first.op == op &&
                       found->first.property == property;
  return present ? found->second.get() : nullptr;
}

}  // namespace tenon
