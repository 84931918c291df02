/// `inspect --html`

#include "cli/shell.hpp"

namespace tenon::test {
namespace {

TEST_CASE_FIXTURE(Shell,
                  "a page shows both graphs, the arena and the profile, and names stay text") {
  const std::string name = "</title><script>\"'&\x1b\xff";
  folder.write(
      "m.onnx",
      model(graph({node("Softmax", {name}, {"h"}), node("MatMul", {"h", "h"}, {name + "y"})},
                  {value(name, {4, 4})}, {value(name + "y")})));
  REQUIRE(tenon("inspect m.onnx --html --threads 1") == 0);
  for (const char* part : {"<h2>As loaded", "<h2>After the passes", "<svg class=\"arena\"",
                           " 64 bytes at 0</title></rect>", "A run takes", "<tr><td>MatMul<td",
                           "&#60;/title&#62;&#60;script&#62;&#34;&#39;&#38;\\u001b\\xff"}) {
    CHECK(printed() == doctest::Contains(part));
  }
  CHECK(out.find("<script") == std::string::npos);
  CHECK(out.find_first_of("\x1b\xff") == std::string::npos);
}

TEST_CASE_FIXTURE(Shell, "a page says what it lacks") {
  // An open size is taken to be 1, which has no second element.
  folder.write("m.onnx",
               model(graph({node("Gather", {"x", "i"}, {"y"})}, {value("x", {"n"})}, {value("y")},
                           {initialiser("i", Tensor::scalar(std::int64_t{1}))})));
  REQUIRE(tenon("inspect m.onnx --html") == 0);
  CHECK(printed() == doctest::Contains("shapes are not known"));
  CHECK(printed() == doctest::Contains("It did not run: "));
  REQUIRE(tenon("inspect m.onnx a.npy --html --threads 1") == 0);
  CHECK(printed() == doctest::Contains("A run takes"));
  CHECK(tenon("inspect m.onnx a.npy") == 2);
}

}  // namespace
}  // namespace tenon::test
