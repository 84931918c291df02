#pragma once

#include <sys/wait.h>

#include <tenon/io/tensor_file.hpp>

#include "io/file.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {

/// A folder with a model of `a - b`, inputs for it, and a way to run the program there.
struct Shell {
  Folder folder;
  std::string out;
  std::string err;

  Shell() {
    folder.write("case/model.onnx",
                 model(graph({node("Sub", {"a", "b=1"}, {"gap"})},
                             {value("a", {"n"}), value("b=1", {})}, {value("gap")})));
    std::filesystem::create_directory(folder / "case/test_data_set_0");
    for (const char* name : {"a.npy", "case/test_data_set_0/input_0.pb"})
      save_tensor(folder / name, floats({2}, {5, 7}));
    for (const char* name : {"b.pb", "case/test_data_set_0/input_1.pb"})
      save_tensor(folder / name, floats({}, {1}));
  }

  /// Returns the exit status.
  int tenon(const std::string& arguments, const char* program = std::getenv("TENON_PROGRAM")) {
    REQUIRE(program != nullptr);
    const int status =
        std::system(detail::concat("cd '", (folder / "").string(), "' && CUDA_VISIBLE_DEVICES= '",
                                   program, "' ", arguments, " >out 2>err")
                        .c_str());
    // `read_file` would refuse a web page.
    const detail::InputFile output(folder / "out");
    out = output.read(0, output.size());
    err = detail::read_file(folder / "err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
  doctest::String printed() const { return (out + err).c_str(); }
};

}  // namespace tenon::test
