#include "ahead/code.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

#include <ahead_headers.inc>

}  // namespace

Address Code::add_buffer(std::string pointer) {
  buffers_.push_back(std::move(pointer));
  return {static_cast<int>(buffers_.size()) - 1};
}

Address Code::add_weights(std::string_view bytes) {
  const std::size_t hash = std::hash<std::string_view>{}(bytes);
  for (auto [known, end] = weight_offsets_.equal_range(hash); known != end; ++known) {
    if (weights_.compare(known->second, bytes.size(), bytes) == 0) return {weights, known->second};
  }
  const std::int64_t offset = round_up(std::ssize(weights_), alignment);
  weights_.resize(offset);
  weights_ += bytes;
  weight_offsets_.emplace(hash, offset);
  return {weights, offset};
}

Address Code::resident(const Operand& operand) {
  if (!operand.address.constant) return operand.address;
  if (operand.size() == 0) return {weights};
  std::int64_t before = 0;
  std::int64_t after = size_of(operand.dtype);
  for (int i = 0; i < operand.shape.size(); ++i) {
    const std::int64_t reach = (operand.shape[i] - 1) * operand.strides[i] * size_of(operand.dtype);
    (reach < 0 ? before : after) += std::abs(reach);
  }
  const char* first = Frame{}.at<char>(operand.address);
  Address address = add_weights({first - before, first + after});
  address.offset += before;
  return address;
}

std::string Code::pointer(const Operand& operand) {
  const Address address = resident(operand);
  return concat("at<", storage_type(operand.dtype), ">(", buffers_.at(address.buffer), ", ",
                address.offset, ")");
}

void Code::call(const Source& step, const std::vector<Operand>& operands,
                std::string_view failure) {
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (const Operand& operand : operands) {
    parameters.push_back(concat(storage_type(operand.dtype), "* a", parameters.size()));
    arguments.push_back(pointer(operand));
  }
  Source text;
  text.line("(", join(parameters, ", "), ") {");
  text.include(step);
  text.line("}");
  const auto [known, is_new] = step_numbers_.try_emplace(text.text(), step_numbers_.size());
  const std::string name = concat("step", known->second);
  if (is_new)
    steps_ += concat("TENON_STEP ", failure.empty() ? "void " : "bool ", name, text.text(), "\n");
  const std::string call = concat(name, "(", join(arguments, ", "), ")");
  if (failure.empty()) return body.line(call, ";");
  fail_if("!" + call, failure);
}

void Code::fail_if(std::string_view condition, std::string_view message) {
  body.line("if (", condition, ") return \"", escaped(concat(node, ": ", message), true), "\";");
}

std::string escaped(std::string_view text, bool in_literal) {
  // A question mark could start a trigraph, and a brace would mislead a `Source`.
  const std::string_view special = in_literal ? "\\?{}\"" : "\\?{}";
  std::string result;
  for (const unsigned char c : text) {
    if (c >= ' ' && c <= '~' && special.find(static_cast<char>(c)) == std::string_view::npos) {
      result += static_cast<char>(c);
    } else {
      result += c == '"' ? "\\\"" : concat("\\", c / 64, c / 8 % 8, c % 8);
    }
  }
  return result;
}

DType storage_type(DType dtype) { return is_compact(dtype) ? DType::u8 : real_type(dtype); }

std::string_view header_text(std::string_view name) {
  return header_texts[std::ranges::find(header_names, concat("headers/", name)) - header_names];
}

}  // namespace tenon::detail::kernels::ahead
