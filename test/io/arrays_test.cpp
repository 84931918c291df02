#include "io/arrays.hpp"

#include <tenon/io/array_file.hpp>

#include "io/file.hpp"
#include "support/onnx_writer.hpp"
#include "support/support.hpp"

namespace tenon::test {
namespace {

template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

const auto& i32s = raw<std::int32_t>;
const auto& u32s = raw<std::uint32_t>;
const auto& i64s = raw<std::int64_t>;

std::string shape(const std::vector<std::int64_t>& sizes) {
  return i32s({static_cast<std::int32_t>(sizes.size())}) + i64s(sizes);
}
std::string header(std::uint32_t version, int storage) {
  return u32s({0xF993FAC7 + version}) + i32s({storage});
}
/// On GPU 3.
std::string tail(int type_code) { return i32s({2, 3, type_code}); }

std::string list_of(const std::string& record) { return i64s({0x112, 0, 1}) + record + i64s({0}); }
Tensor decoded(const std::string& record) {
  return detail::decode_arrays(list_of(record)).at(0).tensor;
}

std::string row_sparse(std::int64_t last_row) {
  return header(2, 1) + shape({2, 2}) + shape({3, 2}) + tail(0) + i32s({6}) + shape({2}) +
         raw<float>({1, 2, 3, 4}) + i64s({0, last_row});
}

std::string csr(const std::vector<std::int64_t>& offsets,
                const std::vector<std::int32_t>& columns) {
  return header(2, 2) + shape({3}) + shape({2, 3}) + tail(0) + i32s({6}) + shape({3}) + i32s({4}) +
         shape({3}) + raw<float>({1, 2, 3}) + i64s(offsets) + i32s(columns);
}

TEST_CASE("every version of a dense record is read") {
  const std::string rest = tail(0) + raw<float>({1, 2});
  const Tensor expected = floats({1, 2}, {1, 2});
  CHECK(decoded(u32s({2, 1, 2}) + rest) == expected);
  CHECK(decoded(u32s({0xF993FAC8}) + shape({1, 2}) + rest) == expected);
  CHECK(decoded(header(2, 0) + shape({1, 2}) + rest) == expected);
  CHECK(decoded(header(3, 0) + shape({1, 2}) + rest) == expected);
}

TEST_CASE("rank 0 is a placeholder, except under NumPy's rules") {
  CHECK_FALSE(decoded(u32s({0})));
  CHECK_FALSE(decoded(u32s({0xF993FAC8}) + shape({})));
  CHECK_FALSE(decoded(header(2, 0) + shape({})));
  CHECK_FALSE(decoded(header(3, 0) + i32s({-1})));
  CHECK(decoded(header(3, 0) + shape({}) + tail(4) + i32s({7})) == Tensor::scalar(7));
  CHECK(decoded(header(3, 0) + shape({0, 3}) + tail(1)) == Tensor(DType::f64, {0, 3}));
}

TEST_CASE("type codes are MXNet's") {
  using enum DType;
  int code = 0;
  for (const DType dtype : {f32, f64, f16, u8, i32, i8, i64, boolean, i16, u16, u32, u64, bf16}) {
    CHECK(decoded(header(3, 0) + shape({0}) + tail(code++)).dtype() == dtype);
  }
  CHECK_ERROR(decoded(header(3, 0) + shape({0}) + tail(code)), "no element type with code 13");
}

TEST_CASE("sparse records become dense, and their indices are checked") {
  CHECK(decoded(row_sparse(2)) == floats({3, 2}, {1, 2, 0, 0, 3, 4}));
  CHECK(decoded(csr({0, 2, 3}, {0, 2, 1})) == floats({2, 3}, {1, 0, 2, 0, 3, 0}));
  CHECK_ERROR(decoded(row_sparse(3)), "array 0 of 1: row 3 is outside [3,2]");
  CHECK_ERROR(decoded(csr({0, 2, 3}, {0, -1, 1})), "column -1 is outside [2,3]");
  CHECK_ERROR(decoded(csr({0, 4, 3}, {0, 2, 1})), "row offsets");
  CHECK_ERROR(decoded(header(3, 1)), "storage cannot be of kind 1");
}

TEST_CASE("counts and sizes are checked against the bytes that are there") {
  const std::string whole =
      detail::encode_arrays({{"a", floats({1}, {1})}, {"b", floats({2}, {2, 3})}});
  for (const std::string& bytes :
       {whole, list_of(row_sparse(2)), list_of(csr({0, 2, 3}, {0, 2, 1}))}) {
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      CHECK_ERROR(detail::decode_arrays(bytes.substr(0, size)), "truncated");
    }
  }
  CHECK_ERROR(detail::decode_arrays(whole.substr(0, whole.size() - 27)),
              "array 1 of 2: it is truncated");
  CHECK_ERROR(detail::decode_arrays(i64s({0x112, 0, INT64_MAX})), "array 0 of 9223372036854775807");
  CHECK_ERROR(decoded(header(2, 0) + shape({1LL << 50}) + tail(0)), "truncated");
  CHECK_ERROR(decoded(header(2, 0) + shape({-2, -2}) + tail(0)), "a dimension cannot be -2");
  CHECK_ERROR(decoded(u32s({99})), "its rank cannot be 99");
  CHECK_ERROR(detail::decode_arrays(i64s({0x112, 0, 0, 2})), "2 names for 0 arrays");
  CHECK_ERROR(detail::decode_arrays(i64s({1, 0, 0, 0})), "not a list of arrays");
}

TEST_CASE("arrays of every type and shape are saved and loaded") {
  const Folder folder;
  std::vector<NamedTensor> arrays{{"placeholder", {}}};
  for (int dtype = 0; dtype < detail::dtype_count; ++dtype) {
    for (const Ints& sizes : {Ints{}, Ints{0, 2}, Ints{2, 3}}) {
      arrays.push_back({to_string(sizes), Tensor::random(static_cast<DType>(dtype), sizes, 1)});
    }
  }
  save_arrays(folder / "all.params", arrays);
  CHECK(load_arrays(folder / "all.params") == arrays);

  save_arrays(folder / "one.params", {{"", floats({1}, {5})}});
  CHECK(detail::read_file(folder / "one.params") ==
        list_of(header(2, 0) + shape({1}) + i32s({1, 0, 0}) + raw<float>({5})));
}

}  // namespace
}  // namespace tenon::test
