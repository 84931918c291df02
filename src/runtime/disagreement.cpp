#include "runtime/disagreement.hpp"

#include <map>

#include "op/attributes.hpp"

namespace tenon::detail {

void rethrow_blaming(const std::vector<NamedType>& inputs, std::span<const Tensor> tensors,
                     const Error& error) {
  constexpr std::size_t most_listed = 8;
  std::vector<std::string> open;
  // By the name of a dimension: the first input that gave it a size, and that size.
  std::map<std::string_view, std::pair<const NamedType*, std::int64_t>> firsts;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const NamedType& input = inputs[i];
    for (int axis = -1; const Dim& dim : input.type.shape) {
      ++axis;
      if (!dim.known() && tensors.empty()) continue;
      const std::int64_t size = dim.known() ? dim.size() : tensors[i].shape()[axis];
      const auto [place, is_new] = firsts.try_emplace(dim.name(), &input, size);
      const auto [first, its_size] = place->second;
      if (!dim.name().empty() && size != its_size) {
        throw_within(concat("the inputs disagree about dimension ", in_quotes(dim.name()),
                            ", which is ", its_size, " in ", in_quotes(first->name), " but ", size,
                            " in ", in_quotes(input.name)),
                     error);
      }
      // The sizes of a value's parts, such as `text#characters`, mean nothing to a caller.
      if (dim.name().empty() && input.name.find('#') != std::string::npos) continue;
      if (dim.known() || (!is_new && !dim.name().empty()) || open.size() == most_listed) continue;
      open.push_back(concat(dim.name().empty() ? concat("axis ", axis) : in_quotes(dim.name()),
                            " of input ", in_quotes(input.name), " is ", size));
    }
  }
  if (open.empty()) throw;
  throw_within(concat("where ", join(open, " and ")), error);
}

}  // namespace tenon::detail
