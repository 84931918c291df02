#pragma once

/// What ties a saved graph to its file of arrays.

#include <filesystem>

#include <boost/crc.hpp>

namespace tenon::detail {

inline std::filesystem::path params_beside(std::filesystem::path graph) {
  return graph.replace_extension(".params");
}

inline std::uint32_t crc32(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

}  // namespace tenon::detail
