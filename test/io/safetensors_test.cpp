#include "io/safetensors.hpp"

#include "io/file.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

std::string safetensors_of(const std::string& header, const std::string& data = {}) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string stored_array(const char* name, const char* dtype, const char* shape,
                         const char* offsets) {
  return detail::concat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":[)", shape,
                        R"(],"data_offsets":[)", offsets, "]}");
}

TEST_CASE("safetensors holds arrays of each of its types and any shape, in order") {
  const Folder folder;
  std::vector<NamedTensor> arrays;
  for (const DType dtype : DTypeSet(DType::boolean, DType::f4e2m1).members()) {
    if (dtype == DType::c128) continue;
    for (const Ints& sizes : {Ints{2, 3}, Ints{0, 2}, Ints{}}) {
      if (dtype == DType::f4e2m1 && sizes.empty()) continue;
      const Tensor tensor = Tensor::random(dtype, sizes, 1);
      arrays.push_back({to_string(tensor.type()), tensor});
    }
  }
  for (const std::string name : {"", "7", "é \"50%\"\\\n", "dtype"}) {
    arrays.push_back({name + '\0', floats({1}, {1})});
    arrays.push_back({name, floats({1}, {2})});
  }
  const ArrayMetadata metadata{{"shape", "[1]"}, {"é", "\"\n"}, {"", ""}};
  save_arrays(folder / "all.SafeTensors", arrays, metadata);
  CHECK(load_arrays(folder / "all.SafeTensors") == arrays);
  CHECK(load_array_metadata(folder / "all.SafeTensors") == metadata);
  CHECK(detail::decode_safetensors(detail::read_file(folder / "all.SafeTensors")) == arrays);
  CHECK(detail::decode_safetensors(detail::encode_safetensors({})).empty());
}

TEST_CASE("a safetensors file aligns each array, and packs 4 bits with the first lowest") {
  const std::vector<NamedTensor> arrays{{"a", floats({2}, {0.5, -6}).cast(DType::f4e2m1)},
                                        {"b", Tensor::of<std::int16_t>({1}, {0x4142})}};
  CHECK(detail::encode_safetensors(arrays, {{"k", "v"}}) ==
        safetensors_of(R"({"__metadata__":{"k":"v"},)" + stored_array("a", "F4", "2", "2,3") + "," +
                           stored_array("b", "I16", "1", "0,2") + "}     ",
                       "BA\xF1"));
}

TEST_CASE("a safetensors header may have any order, spacing and length") {
  std::string header = R"({ "x": {"shape": [1], "data_offsets": [0, 1], "dtype": "BOOL"},
                            "__metadata__": null})";
  // This length starts with the two bytes that mark gzip.
  header.resize(0x8b1f, ' ');
  const Folder folder;
  CHECK(load_arrays(folder.write("x.safetensors", safetensors_of(header, "\7"))) ==
        std::vector<NamedTensor>{{"x", Tensor::full(DType::boolean, {1}, 1)}});
}

TEST_CASE("a bad safetensors file is refused, with the cause") {
  const Folder folder;
  const auto load = [&](const std::string& bytes) {
    return load_arrays(folder.write("bad.safetensors", bytes));
  };
  const std::string a = stored_array("a", "U8", "4", "0,4");
  const std::pair<std::string, const char*> cases[] = {
      {a + "," + stored_array("b", "U8", "2", "2,4"), R"(array "b" overlaps "a")"},
      {a + "," + stored_array("b", "U8", "0", "2,2"), R"(array "b" overlaps "a")"},
      {stored_array("a", "U8", "3", "1,4"), R"(a gap of 1 bytes before array "a")"},
      {stored_array("a", "U8", "3", "0,3"), "goes on for 1 bytes after the last array"},
      {stored_array("a", "U8", "9", "0,9"), R"(truncated: array "a" needs 5 more bytes)"},
      {stored_array("a", "F32", "4", "0,4"), "f32[4] takes 16 bytes, but its offsets span 4"},
      {stored_array("a", "F4", "7", "0,4"), "does not fill whole bytes"},
      {stored_array("a", "U8", "4294967296,4294967296", "0,0"), "is too large"},
      {stored_array("a", "U8", "0,9223372036854775807", "0,0"), "is too large"},
      {stored_array("a", "U8", "18446744073709551615", "0,4"), "must be a list of sizes"},
      {stored_array("a", "U8", "-4", "0,4"), "must be a list of sizes"},
      {stored_array("a", "U8", "4.0", "0,4"), "must be a list of sizes"},
      {stored_array("a", "U8", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,4", "0,4"), "limit on rank"},
      {stored_array("a", "U8", "4", "4,0"), "two positions in rising order"},
      {stored_array("a", "U8", "4", "4"), "two positions in rising order"},
      {stored_array("a", "U8", "4", "0,4,8"), "two positions in rising order"},
      {stored_array("a", "F6_E2M3", "4", "0,3"), R"(array "a": the element type "F6_E2M3")"},
      {a + "," + stored_array("\\u0061", "U8", "0", "4,4"), R"(array "a": it occurs twice)"},
      {R"("a":{"dtype":"U8","dtype":"I8"})", R"(it has "dtype" twice)"},
      {R"("a":{"dtype":"U8","shape":[4]})", R"(it has no "data_offsets")"},
      {R"("a":{"strides":[1]})", R"("strides" is not understood)"},
      {R"("a":{"dtype":1})", R"("dtype" must be a string)"},
      {R"("a":null)", R"(array "a": it must be a JSON object)"},
      {R"("a":{"shape":)" + std::string(1 << 20, '['), "must be a list of sizes"},
      {R"("__metadata__":{"epoch":3})", R"(the metadata: "epoch" must be a string)"},
      {R"("__metadata__":{"a":{}})", R"(the metadata: "a" must be a string)"},
      {"\"\xFF\":{}", "not valid JSON"},
      {a + "}", "not valid JSON"}};
  for (const auto& each : cases) {
    CHECK_ERROR(load(safetensors_of("{" + each.first + "}", "data")), each.second);
  }
  CHECK_ERROR(load(safetensors_of("[]")), "bad.safetensors: the header: it must be a JSON object");
  CHECK_ERROR(load(std::string(9, '\xFF')), "its header would have 18446744073709551615 bytes");
  CHECK_ERROR(load("version https://git-lfs.github.com/spec/v1"), "a Git LFS pointer");

  const std::string whole = safetensors_of("{" + a + "}", "data");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK_ERROR(load(whole.substr(0, size)), "truncated");
  }
  CHECK_ERROR(detail::decode_safetensors(whole, {.rank = 0}), "limit on rank");
}

TEST_CASE("what safetensors cannot hold is refused, and the old file stays") {
  const Folder folder;
  const auto file = folder / "x.safetensors";
  const Tensor x = floats({1}, {1});
  save_arrays(file, {{"old", x}});
  CHECK_ERROR(save_arrays(file, {{"a", x}, {"a", x}}), R"(two are named "a")");
  CHECK_ERROR(save_arrays(file, {{"__metadata__", x}}), "keeps that name");
  CHECK_ERROR(save_arrays(file, {{"\xFF", x}}), "not valid UTF-8");
  CHECK_ERROR(save_arrays(file, {}, {{"k", "\xFF"}}), "not valid UTF-8");
  CHECK_ERROR(save_arrays(file, {{"a", {}}}), "placeholder");
  CHECK_ERROR(save_arrays(file, {{"a", x.cast(DType::i4)}}), R"("a": safetensors has no type)");
  CHECK_ERROR(save_arrays(folder / "x.params", {}, {{"k", "v"}}), "holds metadata");
  CHECK(load_arrays(file) == std::vector<NamedTensor>{{"old", x}});
}

}  // namespace
}  // namespace tenon::test
