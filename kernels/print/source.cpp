#include "print/source.hpp"

#include "engine/registers.hpp"

namespace tenon::detail::kernels::print {

void Source::add(const std::string& line) {
  if (line.starts_with('}')) --depth_;
  text_.append(line.empty() ? 0 : 2 * depth_, ' ').append(line).push_back('\n');
  if (line.ends_with('{')) ++depth_;
}

void Source::include(const Source& other) {
  for (std::string_view rest = other.text_; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (line != "#pragma unroll") add(std::string(line));
  }
}

std::string applied(Primitive primitive, std::span<const std::string> arguments) {
  // clang-format off
  constexpr const char* names[] = {
      "neg", "abs", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos",
      "atan", "tanh", "erf", "add", "sub", "mul", "div", "rem", "pow", "min", "max", "bit_and",
      "bit_or", "bit_xor", "less", "less_equal", "equal", "where"};
  // clang-format on
  constexpr auto first = static_cast<int>(Primitive::neg);
  static_assert(first + std::size(names) - 1 == static_cast<int>(Primitive::where));
  return concat("op::", names[static_cast<int>(primitive) - first], "(", join(arguments, ", "),
                ")");
}

std::string converted(const std::string& value, DType through, DType lane) {
  const std::string stored = concat("convert<", through, ">(", value, ")");
  return through == lane ? stored : concat("convert<", lane, ">(", stored, ")");
}

std::string literal_from(const std::string& bits, DType lane) {
  return concat("from_bits<", lane, ">(", bits, ")");
}

void print_formula(Source& source, const Formula& formula,
                   const std::function<std::string(int)>& leaf) {
  const RecycledVector<int> readers = count_readers(formula);
  for (int i = 0; i < std::ssize(readers); ++i) {
    if (readers[i] == 0) continue;
    const Instruction& instruction = formula.code[i];
    std::vector<std::string> arguments;
    for (const int argument : arguments_of(instruction)) arguments.push_back(concat("v", argument));
    const std::string value = arguments.empty() ? leaf(i)
                              : instruction.primitive == Primitive::cast
                                  ? converted(arguments[0], instruction.through, instruction.lane)
                                  : applied(instruction.primitive, arguments);
    source.line("const ", instruction.lane, " v", i, " = ", value, ";");
  }
}

}  // namespace tenon::detail::kernels::print
