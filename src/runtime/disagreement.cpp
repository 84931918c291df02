#include "runtime/disagreement.hpp"

#include <map>

#include "op/attributes.hpp"

namespace tenon::detail {

void rethrow_blaming(const std::vector<NamedType>& inputs, const Error& error) {
  // By the name of a dimension: the first input that gave it a size, and that size.
  std::map<std::string_view, std::pair<const NamedType*, std::int64_t>> firsts;
  for (const NamedType& input : inputs) {
    for (const Dim& dim : input.type.shape) {
      if (dim.name().empty() || !dim.known()) continue;
      const auto [first, size] = firsts.try_emplace(dim.name(), &input, dim.size()).first->second;
      if (size == dim.size()) continue;
      throw_within(concat("the inputs disagree about dimension ", in_quotes(dim.name()),
                          ", which is ", size, " in ", in_quotes(first->name), " but ", dim.size(),
                          " in ", in_quotes(input.name)),
                   error);
    }
  }
  throw;
}

}  // namespace tenon::detail
