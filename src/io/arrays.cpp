#include "io/arrays.hpp"

#include "core/limits.hpp"
#include "io/tensor_bytes.hpp"

namespace tenon::detail {
namespace {

constexpr std::uint64_t list_magic = 0x112;

/// A record starts with one of these or, in the oldest files, with its rank.
constexpr std::uint32_t wide_record = 0xF993FAC8;
constexpr std::uint32_t stored_record = 0xF993FAC9;
constexpr std::uint32_t numpy_record = 0xF993FACA;

enum class Storage : std::uint8_t { dense, row_sparse, csr };

constexpr std::int32_t cpu_device = 1;

/// MXNet has no complex or compact types, so theirs are Tenon's own.
constexpr std::pair<std::int32_t, DType> type_codes[] = {
    {0, DType::f32},        {1, DType::f64},      {2, DType::f16},        {3, DType::u8},
    {4, DType::i32},        {5, DType::i8},       {6, DType::i64},        {7, DType::boolean},
    {8, DType::i16},        {9, DType::u16},      {10, DType::u32},       {11, DType::u64},
    {12, DType::bf16},      {100, DType::c64},    {101, DType::c128},     {102, DType::f8e4m3},
    {103, DType::f8e4m3uz}, {104, DType::f8e5m2}, {105, DType::f8e5m2uz}, {106, DType::f8e8m0},
    {107, DType::f4e2m1},   {108, DType::i4},     {109, DType::u4},       {110, DType::i2},
    {111, DType::u2}};

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  std::string_view bytes(std::uint64_t count) {
    require(count <= rest_.size(), "it is truncated: it needs ", count, " bytes where ",
            rest_.size(), " are left");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::ranges::copy(bytes(sizeof value), reinterpret_cast<char*>(&value));
    return value;
  }

  template <class Size>
  Ints sizes(std::int64_t rank) {
    require(rank >= 0 && rank <= max_rank, "its rank cannot be ", rank);
    Ints sizes;
    while (sizes.size() < rank) sizes.push_back(number<Size>());
    return sizes;
  }
  Ints shape() { return sizes<std::int64_t>(number<std::int32_t>()); }
  DType dtype() { return dtype_of_code(number<std::int32_t>()); }

  Tensor tensor(const TensorType& type) {
    return tensor_from_bytes(type.element(), type.shape.sizes(), bytes(type.byte_size()));
  }

 private:
  std::string_view rest_;
};

/// Copies run `from` of `values` over run `to` of `dense`.
void copy_run(const Tensor& values, std::int64_t from, const Tensor& dense, std::int64_t to,
              std::int64_t length) {
  const std::int64_t bytes = length * size_of(dense.dtype());
  std::copy_n(values.data() + from * bytes, bytes, dense.data() + to * bytes);
}

Tensor dense_from_rows(const Ints& shape, const Tensor& values, const Tensor& row_ids) {
  const Ints row = shape.slice(1, shape.size());
  require(values.shape() == Ints{row_ids.size()} + row, "its ", row_ids.size(), " rows of ", row,
          " are stored as ", values.shape());
  Tensor dense(values.dtype(), shape);
  std::int64_t next = 0;
  for (const std::int64_t id : row_ids.to_vector<std::int64_t>()) {
    require(id >= 0 && id < shape[0], "row ", id, " is outside ", shape);
    copy_run(values, next++, dense, id, product(row));
  }
  return dense;
}

Tensor dense_from_csr(const Ints& shape, const Tensor& values, const Tensor& row_offsets,
                      const Tensor& column_ids) {
  const auto offsets = row_offsets.to_vector<std::int64_t>();
  const auto columns = column_ids.to_vector<std::int64_t>();
  require(shape.size() == 2 && column_ids.size() == values.size(), "a matrix of shape ", shape,
          " cannot have ", values.size(), " values in ", columns.size(), " columns");
  Tensor dense(values.dtype(), shape);
  if (values.size() == 0) return dense;
  require(std::ssize(offsets) - 1 == shape[0] && std::ranges::is_sorted(offsets) &&
              offsets.front() == 0 && offsets.back() == values.size(),
          "its row offsets do not divide ", values.size(), " values among ", shape[0], " rows");
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    for (std::int64_t i = offsets[row]; i < offsets[row + 1]; ++i) {
      require(columns[i] >= 0 && columns[i] < shape[1], "column ", columns[i], " is outside ",
              shape);
      copy_run(values, i, dense, row * shape[1] + columns[i], 1);
    }
  }
  return dense;
}

Tensor read_sparse(Cursor& in, Storage storage, const Ints& shape, const TensorType& stored,
                   const Limits& limits) {
  std::vector<TensorType> index_types(storage == Storage::csr ? 2 : 1);
  for (TensorType& type : index_types) {
    type.dtype = in.dtype();
    type.shape = in.shape();
    require(type.element() <= DType::u64, "its indices cannot be ", type);
  }
  check_extent(limits, shape);
  check_table(limits, stored.element(), shape);
  const Tensor values = in.tensor(stored);
  const Tensor first = in.tensor(index_types[0]);
  return storage == Storage::csr ? dense_from_csr(shape, values, first, in.tensor(index_types[1]))
                                 : dense_from_rows(shape, values, first);
}

Tensor read_record(Cursor& in, const Limits& limits) {
  const auto magic = in.number<std::uint32_t>();
  const bool has_storage = magic == stored_record || magic == numpy_record;
  const std::int32_t kind = has_storage ? in.number<std::int32_t>() : 0;
  require(kind >= 0 && kind <= (magic == stored_record ? 2 : 0), "its storage cannot be of kind ",
          kind);
  const auto storage = static_cast<Storage>(kind);
  const Ints stored = storage == Storage::dense ? Ints() : in.shape();

  const bool is_oldest = !has_storage && magic != wide_record;
  const std::int64_t rank = is_oldest ? std::int64_t{magic} : in.number<std::int32_t>();
  if (rank == (magic == numpy_record ? -1 : 0)) return {};
  const Ints shape = is_oldest ? in.sizes<std::uint32_t>(rank) : in.sizes<std::int64_t>(rank);

  // The type and number of the device that held it.
  in.bytes(2 * sizeof(std::int32_t));
  const DType dtype = in.dtype();
  return storage == Storage::dense
             ? in.tensor({dtype, shape})
             : read_sparse(in, storage, Shape(shape).sizes(), {dtype, stored}, limits);
}

template <class T>
void put(std::string& out, std::type_identity_t<T> value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void write_record(std::string& out, const Tensor& tensor) {
  // MXNet reads the newest kind only in its NumPy mode, so it is kept for shapes that need it.
  const bool needs_numpy = tensor && (tensor.shape().empty() || tensor.size() == 0);
  put<std::uint32_t>(out, needs_numpy ? numpy_record : stored_record);
  put<std::int32_t>(out, static_cast<std::int32_t>(Storage::dense));
  put<std::int32_t>(out, tensor.shape().size());
  if (!tensor) return;
  for (const std::int64_t size : tensor.shape()) put<std::int64_t>(out, size);
  put<std::int32_t>(out, cpu_device);
  put<std::int32_t>(out, 0);
  for (const auto& [code, dtype] : type_codes) {
    if (dtype == tensor.dtype()) put<std::int32_t>(out, code);
  }
  out += bytes_of(tensor);
}

}  // namespace

DType dtype_of_code(std::int64_t code) {
  for (const auto& [known, dtype] : type_codes) {
    if (known == code) return dtype;
  }
  fail("there is no element type with code ", code);
}

std::vector<NamedTensor> decode_arrays(std::string_view bytes, const Limits& limits) {
  Cursor in(bytes);
  require(in.number<std::uint64_t>() == list_magic, "it is not a list of arrays");
  in.bytes(sizeof(std::uint64_t));
  const auto count = in.number<std::uint64_t>();
  // Names come last, so an array that is cut short can only be told by its number.
  std::vector<NamedTensor> arrays;
  while (arrays.size() < count) {
    within([&] { return concat("array ", arrays.size(), " of ", count); },
           [&] { arrays.push_back({"", read_record(in, limits)}); });
  }
  const auto names = within([] { return "the names"; }, [&] { return in.number<std::uint64_t>(); });
  require(names == 0 || names == count, "it has ", names, " names for ", count, " arrays");
  for (std::size_t i = 0; i < names; ++i) {
    within([&] { return concat("the name of array ", i); },
           [&] { arrays[i].name = in.bytes(in.number<std::uint64_t>()); });
  }
  require(in.at_end(), "it goes on after the last name");
  return arrays;
}

std::string encode_arrays(const std::vector<NamedTensor>& arrays) {
  std::string out;
  put<std::uint64_t>(out, list_magic);
  put<std::uint64_t>(out, 0);
  put<std::uint64_t>(out, arrays.size());
  for (const NamedTensor& array : arrays) write_record(out, array.tensor);
  const bool nameless =
      std::ranges::all_of(arrays, [](const auto& array) { return array.name.empty(); });
  put<std::uint64_t>(out, nameless ? 0 : arrays.size());
  if (nameless) return out;
  for (const NamedTensor& array : arrays) {
    put<std::uint64_t>(out, array.name.size());
    out += array.name;
  }
  return out;
}

}  // namespace tenon::detail
