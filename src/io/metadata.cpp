#include "io/metadata.hpp"

namespace tenon {
namespace {

// Each member is a graph attribute, of a type that Tenon's format can hold.

std::string stored(const std::string& text) { return text; }
std::size_t stored(std::int64_t number) { return number; }
std::vector<std::string> stored(const Metadata::Properties& properties) {
  std::vector<std::string> texts(2 * properties.size());
  for (std::size_t i = 0; i < properties.size(); ++i) {
    std::tie(texts[2 * i], texts[2 * i + 1]) = properties[i];
  }
  return texts;
}

void restore(const std::string& text, std::string& member) { member = text; }
void restore(std::size_t number, std::int64_t& member) {
  member = static_cast<std::int64_t>(number);
}
void restore(const std::vector<std::string>& texts, Metadata::Properties& member) {
  require(texts.size() % 2 == 0, "the graph's metadata has a key without a value");
  for (std::size_t i = 0; i < texts.size(); i += 2) member.emplace_back(texts[i], texts[i + 1]);
}

std::string attribute_for(const char* member) { return detail::concat("metadata.", member); }

}  // namespace

Metadata metadata_of(const Graph& graph) {
  Metadata metadata;
  detail::for_each_member(metadata, [&](const char* name, auto& member) {
    if (!graph.attributes().contains(attribute_for(name))) return;
    restore(graph.attributes().get<decltype(stored(member))>(attribute_for(name)), member);
  });
  return metadata;
}

void set_metadata(Graph& graph, const Metadata& metadata) {
  detail::for_each_member(metadata, [&]<class T>(const char* name, const T& member) {
    const std::string key = attribute_for(name);
    if (member != T{} || graph.attributes().contains(key)) {
      graph.attributes().set(key, stored(member));
    }
  });
}

}  // namespace tenon
