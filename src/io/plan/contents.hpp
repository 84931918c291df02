#pragma once

#include "io/plan/reader.hpp"

namespace tenon::detail::saved {

/// The outermost parts of a file, none of which has been decoded or summed.
struct Contents {
  /// Throws unless these bytes are a whole file of this build's.
  Contents(const std::shared_ptr<std::byte>& file, std::int64_t bytes);

  Header header{};
  std::string isa;
  bool winograd;
  bool round_activations;
  /// It is empty if the model is no decoder, and then the next says why.
  std::string_view generator;
  std::string_view why_no_generator;
  std::string_view program;
  Weights weights;
};

}  // namespace tenon::detail::saved
