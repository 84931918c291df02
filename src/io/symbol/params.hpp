#pragma once

/// What ties a saved graph to its file of arrays.

#include <filesystem>

#include <boost/crc.hpp>

namespace tenon::detail {

inline std::filesystem::path params_beside(std::filesystem::path graph) {
  return graph.replace_extension(".params");
}

/// No system renames two files in one step. So a save first leaves the arrays under this name,
/// where loading finds them if the save is killed after it has replaced the graph.
inline std::filesystem::path pending_params(std::filesystem::path params, std::uint32_t crc) {
  return params += "." + std::to_string(crc);
}

inline std::uint32_t crc32(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

}  // namespace tenon::detail
