#pragma once

/// Collects printed models and calls of them, so that all are compiled in one go.
///
/// `TENON_PRINTED_COMPILER` replaces the compiler and its flags, and `TENON_PRINTED_EMULATOR`
/// stands before the program.

#include <cstdlib>

#include <tenon/tenon.hpp>

#include "io/file.hpp"
#include "kit/compare.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {

class PrintedProgram {
 public:
  using Check = std::function<void(const Tensors& outputs, const std::string& error)>;

  /// Returns the name of its type, for `instance`.
  std::string print(const Graph& graph, const CppOptions& options = {}) {
    const std::string name = detail::concat("M", models_++);
    save_cpp(graph, folder_ / (name + ".cpp"), options);
    declarations_ += detail::concat("#include \"", name, ".cpp\"\n");
    return name;
  }

  std::string instance(const std::string& type) {
    const std::string name = detail::concat("instance", instances_++);
    declarations_ += detail::concat("static printed::", type, " ", name, ";\n");
    return name;
  }

  void add_statement(const std::string& text) { statements_ += text + ";\n"; }

  /// `like` gives the types of the outputs. Only a stream has `steps`.
  void call(const std::string& what, const std::string& instance, const Tensors& inputs,
            const Tensors& like, const Check& check, std::optional<std::int64_t> steps = {}) {
    add_statement(detail::concat("driver::call(", instance, ", &decltype(", instance, ")::run)"));
    for (const Tensor& input : inputs)
      add_array({as_text(input.data()), std::size_t(input.byte_size())});
    // An element that is never written shows as NaN.
    for (const Tensor& output : like) add_array(std::string(output.byte_size(), '\xff'));
    if (steps) add_number(*steps);
    calls_.push_back({what, like, check});
  }

  void expect(const std::string& what, const std::string& instance, const Tensors& inputs,
              const Tensors& expected, double tolerance = 1e-5,
              std::optional<std::int64_t> steps = {}) {
    const auto check = [=](const Tensors& outputs, const std::string& error) {
      CHECK(error == "");
      CHECK_NOTHROW(detail::kit::require_close(outputs, expected, {tolerance}));
    };
    call(what, instance, inputs, expected, check, steps);
  }

  void expect_error(const std::string& instance, const Tensors& inputs, const Tensors& like,
                    const std::string& message, std::optional<std::int64_t> steps = {}) {
    const auto check = [=](const Tensors&, const std::string& error) { CHECK(error == message); };
    call(message, instance, inputs, like, check, steps);
  }

  /// That it gives what the runtime does. Returns the instance.
  std::string compare(const std::string& what, const Graph& graph, const Tensors& inputs,
                      double tolerance = 1e-5) {
    const std::string own = instance(print(graph));
    expect(what, own, inputs, run(graph, inputs, {cpu({.threads = 1, .winograd = false})}),
           tolerance);
    return own;
  }
  void compare(const std::string& what, const Graph& graph) {
    compare(what, graph, random_inputs(graph));
  }

  const Folder& folder() const { return folder_; }

  /// Builds the program, runs it, and makes all the checks.
  void check() const {
    folder_.write("main.cpp", detail::concat("#include \"", TENON_DRIVER, "\"\n", declarations_,
                                             "int main() {\n", statements_, "}\n"));
    folder_.write("in", arguments_);
    const auto path = [&](const char* name) { return " '" + (folder_ / name).string() + "' "; };
    const std::string build =
        setting("TENON_PRINTED_COMPILER", TENON_COMPILER " -O2 -march=native") +
        " -std=c++17 -Wall -Wextra -Werror -o" + path("main") + path("main.cpp");
    REQUIRE(std::system(build.c_str()) == 0);
    const std::string command =
        setting("TENON_PRINTED_EMULATOR", "") + path("main") + "<" + path("in") + ">" + path("out");
    REQUIRE(std::system(command.c_str()) == 0);

    std::ifstream results(folder_ / "out", std::ios::binary);
    for (const auto& [what, like, check] : calls_) {
      INFO(what);
      const std::string error = read_array(results);
      Tensors outputs;
      for (const Tensor& each : like) {
        std::string bytes = read_array(results);
        REQUIRE(std::ssize(bytes) == each.byte_size());
        outputs.push_back(Tensor::borrow(each.dtype(), each.shape(), bytes.data()).clone());
      }
      check(outputs, error);
    }
  }

 private:
  struct Call {
    std::string what;
    Tensors like;
    Check check;
  };

  static const char* as_text(const void* data) { return static_cast<const char*>(data); }
  static std::string setting(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : otherwise;
  }
  static std::string read_array(std::istream& in) {
    std::int64_t length = 0;
    in.read(reinterpret_cast<char*>(&length), sizeof length);
    std::string bytes(length, '\0');
    REQUIRE(in.read(bytes.data(), length).good());
    return bytes;
  }

  void add_number(std::int64_t number) { arguments_.append(as_text(&number), sizeof number); }
  void add_array(std::string_view bytes) {
    add_number(std::ssize(bytes));
    arguments_ += bytes;
  }

  Folder folder_;
  int models_ = 0;
  int instances_ = 0;
  std::string declarations_;
  std::string statements_;
  std::string arguments_;
  std::vector<Call> calls_;
};

/// Feeds a signal along the last axis of the one input, in blocks of these lengths, and expects
/// what a `Stream` gives.
inline void expect_stream(PrintedProgram& program, const std::string& what,
                          const std::string& instance, Stream& stream,
                          const std::vector<std::int64_t>& lengths) {
  for (const std::int64_t length : lengths) {
    Shape shape = stream.inputs()[0].type.shape;
    shape[-1] = length;
    const Tensors block{Tensor::random(DType::f32, shape.sizes(), length)};
    program.expect(detail::concat(what, ", a block of ", length), instance, block,
                   stream.run(block), 2e-5, length);
  }
}

}  // namespace tenon::test
