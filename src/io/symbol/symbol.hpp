#pragma once

/// A symbol file as plain data. MXNet's files and Tenon's share it.

#include <map>
#include <set>

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The version of Tenon's format that is written, and the newest that is read.
inline constexpr int format_version = 1;

struct SymbolNode;

struct SymbolGraph {
  std::vector<SymbolNode> nodes;
  std::vector<Entry> heads;
  GraphAttributes attrs;

  // Only in Tenon's files.
  std::vector<std::string> head_names;
  /// The attribute that holds it, if it is a subgraph.
  std::string attribute;
};

struct SymbolNode {
  std::string op{};
  std::string name{};
  std::vector<Entry> inputs{};
  Dictionary attrs{};
  std::vector<NodeId> control_deps{};
  std::vector<SymbolGraph> subgraphs{};

  // Only in the oldest files, which keep an operator's parameters apart from the user's remarks.
  bool has_param = false;
  std::set<std::string> remarks{};

  // Only in Tenon's files.
  /// The operator of a variable: Input, Constant or Variable.
  std::string leaf{};
  /// Whose operator `op` names: see `origin.hpp`.
  std::string origin{};
  std::vector<DType> types{};
  std::vector<std::string> deferred{};
  /// The number of each tensor attribute's array.
  std::map<std::string, int> tensors{};
  Dictionary annotations{};
  int device = 0;
  std::vector<TensorType> outputs{};

  bool is_variable() const { return op == "null"; }
};

struct SymbolFile {
  SymbolGraph graph{};
  /// 0 in MXNet's files.
  int tenon_version = 0;
  std::uint32_t params_crc32 = 0;
};

/// Every node id in the result is in range.
SymbolFile decode_symbol(std::string_view text, const Limits& limits);
std::string encode_symbol(const SymbolFile& file);

/// As messages name it: `Convolution "conv1"`.
std::string to_string(const SymbolNode& node);

/// Calls `visit` with the tag and the `std::type_identity` of each type of graph attribute that a
/// file can hold.
template <class Visit>
void for_each_tag(const Visit& visit) {
  visit("int", std::type_identity<int>{});
  visit("size_t", std::type_identity<std::size_t>{});
  visit("str", std::type_identity<std::string>{});
  visit("list_int", std::type_identity<std::vector<int>>{});
  visit("list_str", std::type_identity<std::vector<std::string>>{});
  visit("list_shape", std::type_identity<std::vector<Shape>>{});
  visit("list_layout", std::type_identity<std::vector<Layout>>{});
  visit("dict_str_int", std::type_identity<std::map<std::string, int>>{});
}

}  // namespace tenon::detail
