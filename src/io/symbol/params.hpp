#pragma once

/// What ties a saved graph to its file of arrays.

#include <filesystem>

#include <boost/crc.hpp>

#include <tenon/io/save_options.hpp>

#include "io/file.hpp"

namespace tenon::detail {

/// `x.params` for `x.json`. If the graph is a link with no such file beside it, the arrays are
/// those of the file that it leads to.
inline std::filesystem::path params_beside(const std::filesystem::path& graph) {
  std::filesystem::path params;
  for (std::filesystem::path& each : link_chain(graph)) {
    params = each.replace_extension(".params");
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::symlink_status(params, ignored))) break;
  }
  return params;
}

/// No system renames two files in one step. So a save first leaves the arrays under this name,
/// where loading finds them if the save is killed after it has replaced the graph.
inline std::filesystem::path pending_params(const std::filesystem::path& params,
                                            std::uint32_t crc) {
  return link_chain(params).back() += "." + std::to_string(crc);
}

inline std::uint32_t crc32(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

/// Writes a graph's text to `file`, and its arrays, whose checksum is `crc`, beside it.
void write_pair(const std::filesystem::path& file, std::string_view json, std::string_view params,
                std::uint32_t crc, const SaveOptions& options);

}  // namespace tenon::detail
