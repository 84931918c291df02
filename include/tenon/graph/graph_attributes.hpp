#pragma once

#include <any>
#include <map>
#include <string>

#include <tenon/core/error.hpp>

namespace tenon {

/// Named values of any type that belong to a whole graph. Passes carry them along.
///
///     g.attributes().set("author", "Ada");
///     g.attributes().get<std::string>("author");
class GraphAttributes {
 public:
  using Map = std::map<std::string, std::any, std::less<>>;

  template <class T>
  void set(const std::string& name, T value) {
    values_[name] = std::move(value);
  }
  void set(const std::string& name, const char* text) { set(name, std::string(text)); }
  bool contains(std::string_view name) const { return values_.contains(name); }

  /// Throws if there is no such attribute, or it has another type.
  template <class T>
  const T& get(std::string_view name) const {
    const auto found = values_.find(name);
    require(found != values_.end(), "the graph has no attribute \"", name, "\"");
    const T* value = std::any_cast<T>(&found->second);
    require(value != nullptr, "the graph's attribute \"", name, "\" has another type");
    return *value;
  }
  /// Like `get`, but moves the value out and removes the attribute.
  template <class T>
  T take(std::string_view name) {
    get<T>(name);
    return std::any_cast<T>(std::move(values_.extract(values_.find(name)).mapped()));
  }

  const Map& all() const { return values_; }

 private:
  Map values_;
};

}  // namespace tenon
