/// Puts a printed model into its three files.

#include <fstream>

#include "io/cpp/model.hpp"
#include "io/draft.hpp"
#include "io/file.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace detail::cpp {
namespace {

using kernels::ahead::escaped;
using kernels::ahead::header_text;

constexpr std::string_view banner = "// Printed by Tenon.";

bool is_alphanumeric(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/// Its runs of letters and digits, in lower case.
std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words(1);
  for (const char c : text) {
    if (is_alphanumeric(c)) words.back() += static_cast<char>(c >= 'A' ? c | ' ' : c);
    if (!is_alphanumeric(c) && !words.back().empty()) words.emplace_back();
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

/// No keyword starts with a capital.
std::string class_name(std::string_view stem) {
  std::string name;
  for (const std::string& word : words_in(stem))
    name += static_cast<char>(word[0] >= 'a' ? word[0] - ('a' - 'A') : word[0]) + word.substr(1);
  return name.empty() || name[0] < 'A' ? "Model" + name : name;
}

/// Halves are passed as their bits, and a complex number as its two parts.
std::string pointer_type(DType dtype) {
  dtype = kernels::ahead::storage_type(dtype);
  if (dtype == DType::boolean) return "bool*";
  if (dtype == DType::f32 || dtype == DType::f64) return dtype == DType::f32 ? "float*" : "double*";
  return concat(dtype >= DType::i8 && dtype <= DType::i64 ? "int" : "uint", 8 * size_of(dtype),
                "_t*");
}

class FileTexts {
 public:
  FileTexts(const PrintedModel& model, std::string stem)
      : model_(model), stem_(std::move(stem)), name_(class_name(stem_)) {
    constexpr std::size_t longest_name = 40;
    for (std::size_t i = 0; i < model.ports.size(); ++i) {
      std::vector<std::string> words = words_in(model.ports[i].name.substr(0, longest_name));
      words.insert(words.begin(), i < model.input_count ? "in" : "out");
      std::string name = join(words, "_");
      while (std::ranges::count(port_names_, name) > 0) name += concat("_", i);
      port_names_.push_back(name);
    }
    const std::hash<std::string> hash;
    fingerprint_ = concat(hash(concat(header(), model.code.steps(), model.code.body.text(),
                                      hash(model.code.weight_bytes()))),
                          "ULL");
  }

  std::string header() const {
    Source text;
    text.line(
        "/// One instance of the model, with all the memory that it needs. It may be static.");
    text.line("struct ", name_, " {");
    if (model_.block > 0) {
      text.line("/// The steps that it computes at once.");
      text.line("static constexpr int64_t block = ", model_.block, ";");
      text.line("/// The steps of each call are a multiple of this.");
      text.line("static constexpr int64_t stride = ", model_.stride, ";");
    }
    for (std::size_t i = 0; i < model_.ports.size(); ++i) {
      const auto& [name, type] = model_.ports[i];
      const bool flows = model_.block > 0 && model_.axes[i] >= 0;
      text.line("/// ", escaped(concat(in_quotes(name), " is ", type), false),
                flows ? concat(" for a block, along axis ", model_.axes[i], ".") : ".");
      text.line("static constexpr int64_t size_of_", port_names_[i], " = ",
                type.shape.element_count(), ";");
    }
    text.line("");
    text.line("/// The tensors are dense and row-major. Returns null, or else what went wrong.");
    text.line("const char* run(", parameters(), ") noexcept;");
    text.line("/// Gives the state its first value.");
    text.line("void reset() noexcept;\n");
    text.line("static constexpr uint64_t fingerprint = ", fingerprint_, ";");
    text.line("bool is_started = false;");
    text.line("alignas(64) unsigned char state[", model_.state_bytes, "] = {};");
    text.line("alignas(64) unsigned char arena[", model_.arena_bytes, "] = {};");
    text.line("};");
    return concat(banner, " To change it, print the model again.\n\n",
                  "#pragma once\n\n#include <stdint.h>\n\nnamespace printed {\n\n", text.text(),
                  "\n}  // namespace printed\n");
  }

  std::string source() const {
    const std::string symbol = concat("\"tenon_printed_", name_, "\"");
    std::string text =
        concat(banner, " To change it, print the model again.\n\n", header_text("prologue.hpp"));
    text += concat("\n#include \"", stem_, ".hpp\"\n\nstatic_assert(printed::", name_,
                   "::fingerprint == ", fingerprint_,
                   ", \"the header was printed with another source\");\n");
    text += concat("TENON_INCLUDE_BYTES(", symbol, ", __FILE__ \".bin\");\n\n");
    text +=
        concat("namespace printed::steps_of_", name_, " {\n\n",
               "extern __attribute__((visibility(\"hidden\"))) const unsigned char weights[] asm(",
               symbol, ");\n\nnamespace {\n\n");
    for (const char* part :
         {"vectors", "primitives", "exponential", "products", "reductions", "movement", "stream"})
      text += concat(header_text(concat(part, ".hpp")), "\n");
    text += concat(model_.code.steps(), model_.code.body.text(), "\n}  // namespace\n}\n\n");
    return text + members();
  }

  std::string weights() const {
    std::string bytes = model_.code.weight_bytes();
    const std::uint64_t number = std::stoull(fingerprint_);
    std::memcpy(bytes.data(), banner.data(), banner.size());
    std::memcpy(bytes.data() + fingerprint_offset, &number, sizeof number);
    return bytes;
  }

 private:
  static constexpr int fingerprint_offset = Code::reserved_bytes - sizeof(std::uint64_t);

  std::string parameters() const {
    std::vector<std::string> list;
    for (std::size_t i = 0; i < model_.ports.size(); ++i) {
      list.push_back(concat(i < model_.input_count ? "const " : "",
                            pointer_type(model_.ports[i].type.element()), " ", port_names_[i]));
    }
    if (model_.block > 0) list.emplace_back("int64_t steps");
    return join(list, ", ");
  }

  std::string members() const {
    Source text;
    text.line("void printed::", name_, "::reset() noexcept {");
    text.line("steps_of_", name_, "::start(state);");
    text.line("is_started = true;");
    text.line("}\n");
    text.line("const char* printed::", name_, "::run(", parameters(), ") noexcept {");
    text.line("if (__builtin_memcmp(steps_of_", name_, "::weights + ", fingerprint_offset,
              ", &fingerprint, 8) != 0)");
    text.line("  return \"the weights were printed with another source\";");
    if (model_.block > 0) {
      text.line("if (steps < 0 || steps % stride != 0) return \"the steps must be a multiple of ",
                model_.stride, ", and not negative\";");
    }
    text.line("if (!is_started) reset();");
    text.line("const void* const ports[] = {", join(port_names_, ", "),
              port_names_.empty() ? "nullptr};" : "};");
    text.line("return steps_of_", name_, "::run(ports, ", model_.block > 0 ? "steps / stride" : "0",
              ", state, arena);");
    text.line("}");
    return text.text();
  }

  const PrintedModel& model_;
  std::string stem_;
  std::string name_;
  std::vector<std::string> port_names_;
  /// It tells whether the three files belong together.
  std::string fingerprint_;
};

void check_replaceable(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!exists(file, ignored)) return;
  std::string start(banner.size(), '\0');
  if (is_regular_file(file, ignored))
    std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  require(start == banner, file.string(),
          ": it is in the way, and was not printed by Tenon; choose another name, or use --force");
}

}  // namespace
}  // namespace detail::cpp

void save_cpp(Graph graph, const std::filesystem::path& file, const CppOptions& options) {
  using namespace detail;
  const std::string name = file.filename().string();
  const auto is_plain = [](char c) {
    return cpp::is_alphanumeric(c) || c == '_' || c == '-' || c == '.';
  };
  require(has_extension(file, ".cpp") && std::ranges::all_of(name, is_plain), in_quotes(name),
          ": the name of printed C++ ends in .cpp, and has only letters, digits, _, - and .");
  const auto header_file = std::filesystem::path(file).replace_extension(".hpp");
  const std::filesystem::path weights_file = file.string() + ".bin";
  if (!options.force) {
    cpp::check_replaceable(header_file);
    cpp::check_replaceable(weights_file);
  }

  const cpp::PrintedModel model(std::move(graph), options);
  const cpp::FileTexts texts(model, file.stem().string());
  Draft weights(weights_file, texts.weights(), file);
  Draft header(header_file, texts.header(), file);
  Draft source(file, texts.source());
  const DeferredInterrupts together;
  for (Draft* each : {&weights, &header, &source}) each->commit();
}

}  // namespace tenon
