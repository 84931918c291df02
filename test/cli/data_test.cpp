/// Strings, sequences and optionals on the command line.

#include <tenon/io/array_file.hpp>
#include <tenon/io/datum.hpp>

#include "cli/shell.hpp"

namespace tenon::test {
namespace {

struct DataShell : Shell {
  const Datum words = Datum::strings({"é", "two"});
  const Datum list = Datum::sequence({floats({1}, {1}), floats({2}, {2, 3})});
  const DatumType list_type{
      DatumType::Kind::sequence, {}, {{DatumType::Kind::tensor, {DType::f32}}}};

  DataShell() {
    folder.write("data/model.onnx",
                 model(graph({node("StringConcat", {"words", "words"}, {"twice"}),
                              node("SequenceErase", {"list"}, {"rest"}),
                              node("OptionalHasElement", {"maybe"}, {"has"})},
                             {value("words", {"n"}, 8), sequence_of(value("list")),
                              optional_of(value("maybe", {2}))},
                             {value("twice"), value("rest"), value("has")}),
                       20));
    save_datum(folder / "words.npy", words);
    save_datum(folder / "list.pb", list);
    save_arrays(folder / "list.safetensors", {{"0", doubles({1})}, {"1", doubles({2, 3})}});
  }
};

TEST_CASE_FIXTURE(DataShell, "run, bench and inspect deal in whole values") {
  for (const std::string inputs : {"words.npy list.pb", "list=list.safetensors words.npy"}) {
    CHECK(tenon("run data/model.onnx " + inputs) == 0);
    CHECK(load_datum(folder / "output_0.npy").strings() == Names{"éé", "twotwo"});
    CHECK(load_datum(folder / "output_1.pb", list_type) == Datum::sequence({list.items()[0]}));
    CHECK(load_tensor(folder / "output_2.npy") == Tensor::scalar(false));
  }
  CHECK(tenon("run data/model.onnx words.npy list.pb a.npy") == 0);
  CHECK(load_tensor(folder / "output_2.npy") == Tensor::scalar(true));
  CHECK(tenon("run data/model.onnx words.npy") == 1);
  CHECK(printed() == doctest::Contains("input \"list\" (seq(f32)) needs a"));
  CHECK(tenon("run data/model.onnx a.npy list.pb") == 1);
  CHECK(printed() == doctest::Contains("a.npy: input \"words\": expected strings, got f32[2]"));

  CHECK(tenon("bench data/model.onnx list=list.pb --shape words=5 --runs 1") == 0);
  CHECK(tenon("inspect data/model.onnx --shape words=5") == 0);
  CHECK(printed() ==
        doctest::Contains(
            "\"words\" string[n=5]\n  \"list\" seq(f32)\n  \"maybe\" optional(f32[2])"));
  CHECK(tenon("ops --for data/model.onnx") == 0);
  CHECK(printed() == doctest::Contains("onnx_ops::sequences |\n    tenon::onnx_ops::strings;"));
}

TEST_CASE_FIXTURE(DataShell, "check compares strings and the items of sequences") {
  const auto write = [&](const std::string& name, const Datum& datum) {
    save_datum(folder / ("data/test_data_set_0/" + name + ".pb"), datum);
  };
  folder.write("data/test_data_set_0/input_2.pb", "");
  write("input_0", words);
  write("input_1", list);
  write("output_0", words);
  write("output_1", Datum::sequence({floats({1}, {4})}));
  write("output_2", Tensor::scalar(false));
  CHECK(tenon("check data") == 1);
  CHECK(printed() == doctest::Contains("string 0 is \"éé\", not \"é\""));
  write("output_0", Datum::strings({"éé", "twotwo"}));
  CHECK(tenon("check data") == 1);
  CHECK(printed() == doctest::Contains("output_1.pb: item 0: 1 of 1 elements differ"));
  write("output_1", Datum::sequence({floats({1}, {1})}));
  CHECK(tenon("check data") == 0);
}

}  // namespace
}  // namespace tenon::test
