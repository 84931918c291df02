#include <nlohmann/json.hpp>

#include <tenon/io/array_file.hpp>
#include <tenon/io/tensor_file.hpp>

#include "cli/numpy_archives.hpp"
#include "cli/shell.hpp"

namespace tenon::test {
namespace {

using doctest::Contains;

TEST_CASE_FIXTURE(Shell, "run takes inputs by name or in order, and saves either format") {
  CHECK(tenon("run case/model.onnx a.npy b.pb") == 0);
  CHECK(printed() == Contains("\"gap\" f32[2]  min 4  mean 5  max 6"));
  CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {4, 6}));
  CHECK(tenon("run case/model.onnx b=1=b.pb a.npy --out new/dir --format pb --isa portable") == 0);
  CHECK(load_tensor(folder / "new/dir/output_0.pb") == floats({2}, {4, 6}));
}

TEST_CASE_FIXTURE(Shell, "run takes the arrays of NumPy's archives by name, or else in order") {
  folder.write("stored.npz", from_hex(stored_archive));
  folder.write("deflated.npz", from_hex(deflated_archive));
  for (const std::string inputs : {"stored.npz", "deflated.npz", "a=stored.npz b.pb"}) {
    INFO(inputs);
    CHECK(tenon("run case/model.onnx " + inputs) == 0);
    CHECK(printed() == Contains("f32[2]  min 4  mean 5  max 6"));
  }
  CHECK(tenon("run case/model.onnx stored.npz a=a.npy") == 1);
  CHECK(printed() == Contains("input \"a\" is given twice"));

  std::string bytes = from_hex(stored_archive);
  folder.write("short.npz", bytes.substr(0, 300));
  CHECK(tenon("run case/model.onnx short.npz") == 1);
  CHECK(printed() == Contains("short.npz: it is truncated"));
  bytes[bytes.find("<f8") + 1] = 'i';
  folder.write("flipped.npz", bytes);
  CHECK(tenon("run case/model.onnx flipped.npz") == 1);
  CHECK(printed() == Contains("array \"a\": it is damaged"));
}

TEST_CASE_FIXTURE(Shell, "run and convert read and write safetensors") {
  folder.write("stored.npz", from_hex(stored_archive));
  CHECK(tenon("convert stored.npz x.params") == 0);
  CHECK(tenon("convert x.params x.safetensors") == 0);
  for (const std::string inputs : {"x.safetensors", "a=x.safetensors b.pb"}) {
    CHECK(tenon("run case/model.onnx --format safetensors " + inputs) == 0);
    CHECK(load_arrays(folder / "outputs.safetensors") ==
          std::vector<NamedTensor>{{"gap", floats({2}, {4, 6})}});
  }
  save_arrays(folder / "noted.safetensors", {}, {{"format", "pt"}});
  CHECK(tenon("convert noted.safetensors copy.safetensors") == 0);
  CHECK(load_array_metadata(folder / "copy.safetensors").at("format") == "pt");
  CHECK(tenon("convert x.safetensors x.onnx") == 1);
  CHECK(tenon("run x.safetensors") == 1);
  CHECK(printed() == Contains("it holds only weights"));
}

TEST_CASE_FIXTURE(Shell, "an input is converted to the model's type, unless a value does not fit") {
  using enum DType;
  const auto convert = [&](const Tensor& given, DType dtype) {
    const auto code = static_cast<int>(detail::onnx::code_of_dtype(dtype));
    folder.write("same.onnx", model(graph({}, {value("x", {"n"}, code)}, {value("x")})));
    save_tensor(folder / "x.npy", given);
    return tenon("run same.onnx x.npy --format pb --threads 1");
  };
  const auto integers = [](std::int64_t x) { return Tensor::of<std::int64_t>({2}, {0, x}); };
  const std::pair<Tensor, Tensor> fitting[] = {
      {doubles({0.1, -HUGE_VAL, 1e-60}), floats({3}, {0.1F, -HUGE_VALF, 0})},
      {doubles({NAN}), floats({1}, {NAN})},
      {doubles({-3}), Tensor::of<std::int8_t>({1}, {-3})},
      {integers(1LL << 60), floats({2}, {0, 0x1p60F})},
      {integers(1), Tensor::of<bool>({2}, {false, true})}};
  for (const auto& each : fitting) {
    CHECK(convert(each.first, each.second.dtype()) == 0);
    CHECK(load_tensor(folder / "output_0.pb") == each.second);
  }
  const std::tuple<Tensor, DType, std::string> misfits[] = {
      {doubles({0, 1e39}), f32, "1e+39"},
      {doubles({0, 65520}), f16, "65520"},
      {doubles({0, 0.5}), i64, "0.5"},
      {doubles({0, NAN}), i32, "nan"},
      {doubles({0, 0x1p63}), i64, "9223372036854775808"},
      {integers(-1), u64, "-1"},
      {integers(256), u8, "256"},
      {integers(2), boolean, "2"},
      {integers(16777217), f32, "16777217"},
      {integers(INT64_MAX), f64, "9223372036854775807"},
      {Tensor::of<tenon::c128>({2}, {0, {1, 2}}), f32, "1+2j"}};
  for (const auto& each : misfits) {
    CHECK(convert(std::get<0>(each), std::get<1>(each)) == 1);
    CHECK(err == detail::concat("tenon: x.npy: input \"x\": the value ", std::get<2>(each),
                                " at [1] does not fit in ", std::get<1>(each), "\n"));
  }
}

TEST_CASE_FIXTURE(Shell, "defaults and metadata are shown, used and converted") {
  const Message proto = graph({node("Sub", {"a", "b"}, {"gap"})}, {value("b"), value("a", {"n"})},
                              {value("gap")}, {initialiser("b", floats({}, {5}))});
  folder.write("m.onnx",
               Message{model(proto)}.add(14, Message().add(1, "rate").add(2, "8\x1b")).bytes);
  CHECK(tenon("convert m.onnx m.json --shape n=2") == 0);
  CHECK(tenon("convert m.json again.onnx") == 0);
  CHECK(tenon("convert again.onnx again.onnx") == 0);
  for (const std::string file : {"m.onnx", "m.json", "again.onnx"}) {
    CHECK(tenon("inspect " + file) == 0);
    CHECK(printed() == Contains("  metadata_props\n    \"rate\" \"8\\u001b\"\n"));
    CHECK(printed() == Contains("have defaults\n  \"b\" f32[]\n"));
    CHECK(tenon("run " + file + " a.npy") == 0);
    CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {0, 2}));
    CHECK(tenon("run " + file + " b=b.pb a.npy") == 0);
    CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {4, 6}));
  }
  folder.write("stored.npz", from_hex(stored_archive));
  CHECK(tenon("run m.onnx stored.npz") == 1);
  CHECK(printed() == Contains("stored.npz: the model has no input \"b=1\""));
}

TEST_CASE_FIXTURE(Shell, "--shape sets a dimension in every input") {
  folder.write("m.onnx", model(graph({node("Add", {"a", "b"}, {"y"})},
                                     {value("a", {"n", "n"}), value("b", {"n"})}, {value("y")})));
  CHECK(tenon("inspect m.onnx --shape n=3") == 0);
  CHECK(printed() == Contains("\"a\" f32[n=3,n=3]\n  \"b\" f32[n=3]\n"));
  for (const std::string command : {"inspect", "bench"}) {
    CHECK(tenon(command + " m.onnx --shape a=2,2 --shape b=3") == 1);
    CHECK(printed() == Contains("the inputs disagree about dimension \"n\""));
  }
  CHECK(tenon("bench m.onnx b=a.npy --runs 1") == 0);
  CHECK(printed() == Contains("using [2,2]"));
}

TEST_CASE_FIXTURE(Shell, "convert loses no weights unless it is forced to") {
  folder.write("net-symbol.json", R"({"arg_nodes": [0], "heads": [[0, 0]],
                                      "nodes": [{"op": "null", "name": "w", "inputs": []}]})");
  const std::vector<NamedTensor> arrays{{"arg:w", floats({1}, {2})}, {"spare", floats({1}, {3})}};
  save_arrays(folder / "net.params", arrays);
  save_arrays(folder / "weights.json", arrays);
  folder.write("spare.onnx", model(graph({}, {value("x")}, {value("x")},
                                         {initialiser("spare", floats({}, {1}))})));
  for (const std::string files :
       {"net-symbol.json net.json --params net.params", "case/model.onnx net.json",
        "net-symbol.json weights.json --params weights.json", "spare.onnx spare.onnx"}) {
    INFO(files);
    CHECK(tenon("convert " + files) == 1);
    CHECK(printed() == Contains("--force"));
  }
  CHECK(load_arrays(folder / "net.params") == arrays);
  CHECK(load_arrays(folder / "weights.json") == arrays);
  CHECK_FALSE(std::filesystem::exists(folder / "net.json"));

  CHECK(tenon("convert case/model.onnx net.json --force") == 0);
  CHECK(tenon("convert net-symbol.json net.json --params weights.json") == 0);
  CHECK(tenon("convert net.json net.json") == 0);
  CHECK(load_arrays(folder / "net.params").size() == 1);
}

TEST_CASE_FIXTURE(Shell, "files may be named in capitals, with spaces and in any script") {
  CHECK(tenon("convert case/model.onnx 'мой 模型.JSON'") == 0);
  CHECK(tenon("convert 'мой 模型.JSON' 'My Model.ONNX'") == 0);
  CHECK(tenon("convert a.npy 'été 1.NPY'") == 0);
  CHECK(tenon("run 'My Model.ONNX' 'été 1.NPY' b.pb --out 'to ö'") == 0);
  CHECK(load_tensor(folder / "to ö/output_0.npy") == floats({2}, {4, 6}));
}

TEST_CASE_FIXTURE(Shell, "JSON may have a byte order mark, CRLF, or either kind of UTF-16") {
  REQUIRE(tenon("convert case/model.onnx gap.json") == 0);
  std::string windows = "\xEF\xBB\xBF";
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : detail::read_file(folder / "gap.json")) {
    windows += c == '\n' ? "\r\n" : std::string{c};
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text : {windows, little, big}) {
    folder.write("gap.json", text);
    CHECK(tenon("run gap.json a.npy b.pb") == 0);
    CHECK(printed() == Contains("min 4  mean 5  max 6"));
  }
}

TEST_CASE_FIXTURE(Shell, "a user's own program has every command, on its own operators") {
  const char* own = std::getenv("OWN_PROGRAM");
  if (own == nullptr) return skip("OWN_PROGRAM is not set");
  const Message elu = node("MyElu", {"a"}, {"y"}, {integer("alpha", 0)}).add(7, "com.example");
  folder.write("elu/model.onnx", model(graph({elu}, {value("a", {2})}, {value("y")})));
  std::filesystem::create_directory(folder / "elu/test_data_set_0");
  save_tensor(folder / "elu/test_data_set_0/input_0.pb", floats({2}, {-1, 2}));
  save_tensor(folder / "elu/test_data_set_0/output_0.pb", floats({2}, {0, 2}));
  for (const char* command : {"check elu", "convert elu/model.onnx elu.json", "run elu.json a.npy",
                              "inspect elu.json", "bench elu/model.onnx --runs 1", "ops MyElu"}) {
    INFO(command);
    CHECK(tenon(command) == 1);
    CHECK(tenon(command, own) == 0);
  }
}

TEST_CASE_FIXTURE(Shell, "convert writes models that run finds the arrays of, and tensors") {
  CHECK(tenon("convert case/model.onnx gap.json") == 0);
  CHECK(tenon("convert b.pb b.npy") == 0);
  CHECK(tenon("run gap.json a.npy b.npy") == 0);
  CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {4, 6}));
  CHECK(tenon("convert gap.json gap.onnx") == 0);
  CHECK(tenon("convert gap.json gap.txt") == 1);
  CHECK(printed() == Contains("gap.txt: a model can be written as .onnx, .json, .plan or .cpp"));

  folder.write("m-symbol.json", R"({"arg_nodes": [0, 1], "heads": [[2, 0]], "nodes": [
      {"op": "null", "name": "data", "inputs": []}, {"op": "null", "name": "w", "inputs": []},
      {"op": "_Mul", "name": "product", "inputs": [[0, 0], [1, 0]]}]})");
  save_arrays(folder / "m-0000.params", {{"arg:w", floats({2}, {2, 2})}});
  save_arrays(folder / "other.params", {{"arg:w", floats({2}, {3, 3})}});
  CHECK(tenon("run m-symbol.json a.npy") == 0);
  CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {10, 14}));
  CHECK(tenon("convert m-symbol.json triple.json --params other.params") == 0);
  CHECK(tenon("run triple.json a.npy") == 0);
  CHECK(load_tensor(folder / "output_0.npy") == floats({2}, {15, 21}));
}

TEST_CASE_FIXTURE(Shell, "a refusal exits with 1 and names its cause") {
  save_tensor(folder / "wide.npy", Tensor(DType::f64, {2, 2}));
  const std::pair<const char*, const char*> cases[] = {
      {"run absent.onnx", "absent.onnx: cannot be read"},
      {"run case/model.onnx a.npy", "input \"b=1\" (f32[]) needs a .npy or .pb file"},
      {"run case/model.onnx wide.npy b.pb", "wide.npy: input \"a\" must be f32[n], got f64[2,2]"},
      {"run case/model.onnx c=a.npy", "no input \"c\"; it has \"a\", \"b=1\""},
      {"run case/model.onnx a.npy b.pb a.npy", "a.npy: the model takes only 2"},
      {"bench case/model.onnx --shape a=1,2", "cannot be [1,2]"},
      {"bench case/model.onnx --shape n=1,2", "\"n\" is a dimension"},
      {"bench case/model.onnx --shape m=1", "and its dimensions \"n\""},
      {"bench case/model.onnx --device cuda", "CUDA"},
      {"bench case/model.onnx --tf32", "--tf32 is only for --device cuda"},
      {"inspect case/model.onnx --passes melt", "no pass \"melt\""},
      {"run case/model.onnx a.npy b.pb --limit nodes=2", "the limit on nodes is 2"},
      {"check absent", "absent: there is no such folder"},
      {"ops Frob", "no operator \"Frob\""}};
  for (const auto& [arguments, cause] : cases) {
    CHECK(tenon(arguments) == 1);
    CHECK(printed() == Contains(cause));
  }
}

TEST_CASE_FIXTURE(Shell, "wrong usage exits with 2") {
  for (const char* arguments :
       {"", "frob", "run", "bench m --threads 0", "bench m --isa mmx", "bench m --shape 1,2",
        "run m --format csv", "run m --limit fuel=1", "run m --limit nodes=many"}) {
    CHECK(tenon(arguments) == 2);
  }
  CHECK(tenon("--help") == 0);
}

TEST_CASE_FIXTURE(Shell, "check counts cases, and applies the tolerances of data.json") {
  const auto expect = [&](const Tensor& y) {
    save_tensor(folder / "case/test_data_set_0/output_0.pb", y);
  };
  folder.write("other/model.onnx", model(graph({node("Frob", {}, {"y"})}, {}, {value("y")})));
  expect(floats({2}, {4, 6}));
  CHECK(tenon("check .") == 0);
  CHECK(out.ends_with("\n1 passed, 0 failed, 1 skipped\n"));
  CHECK(tenon("check other") == 1);

  for (const Tensor& wrong :
       {floats({1, 2}, {4, 6}), floats({2}, {4, std::nanf("")}), floats({2}, {4, 6.1F})}) {
    expect(wrong);
    CHECK(tenon("check case") == 1);
    CHECK(out.ends_with("\n0 passed, 1 failed, 0 skipped\n"));
  }
  folder.write("case/data.json", "\xEF\xBB\xBF{\r\n\"atol\": 0.2}\r\n");
  CHECK(tenon("check case --no-optimise") == 0);
}

TEST_CASE_FIXTURE(Shell, "bench, inspect and ops print what scripts expect") {
  REQUIRE(tenon("bench --shape a=1000 case/model.onnx --runs 3 --json --profile --threads 1") == 0);
  const auto report = nlohmann::json::parse(out);
  CHECK(report.at("median_ms").get<double>() > 0);
  CHECK(report.at("load_ms").get<double>() > 0);
  CHECK(report.at("arena_bytes").is_number_integer());
  CHECK(report.at("profile").at(0).at("step").get<std::string>() == "Sub \"gap\"");
  const nlohmann::json total{
      {"operator", "Sub"}, {"steps", 1}, {"total_ms", report.at("profile").at(0).at("median_ms")}};
  CHECK(report.at("operators") == nlohmann::json::array({total}));

  CHECK(tenon("inspect case/model.onnx") == 0);
  CHECK(printed() == Contains("No memory plan"));
  CHECK(tenon("inspect case/model.onnx --shape a=3 --passes infer,fuse") == 0);
  CHECK(printed() == Contains("\"gap\" f32[n=3]"));
  CHECK(printed() == Contains("Memory plan: an arena of 0 bytes"));
  CHECK(tenon("inspect case/model.onnx --dot") == 0);
  CHECK(out.starts_with("digraph {"));

  REQUIRE(tenon("ops Conv --json") == 0);
  CHECK(nlohmann::json::parse(out).at("attributes").at(0).at("min").get<double>() == 1);
  CHECK(tenon("ops") == 0);
  CHECK(printed() == Contains("\nRelu(x: T) -> y: T\n"));
}

}  // namespace
}  // namespace tenon::test
