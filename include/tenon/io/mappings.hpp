#pragma once

#include <tenon/op/registry.hpp>

namespace tenon::detail {

/// The property by which a family brings along the operators of another format that map onto it.
/// Each format has its own `Mapping`.
template <class Mapping>
struct Mappings {
  std::vector<Mapping> (*make)();
};

template <class Mapping, class First, class... Rest>
constexpr auto mapped(const StaticRegistry<OpSet<First, Rest...>>& family,
                      std::vector<Mapping> (*make)()) {
  return joined(family, with<First>(Mappings<Mapping>{make}));
}

/// By the name that the format gives each.
template <class Mapping>
std::map<std::string_view, Mapping> mappings_of(const Registry& registry) {
  std::map<std::string_view, Mapping> table;
  for (const Op& op : registry.all_with_shadowed()) {
    const auto* family = registry.property<Mappings<Mapping>>(op);
    if (family == nullptr) continue;
    for (const Mapping& mapping : family->make()) table.emplace(mapping.name, mapping);
  }
  return table;
}

}  // namespace tenon::detail
