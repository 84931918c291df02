#include <tenon/core/dlpack.hpp>
#include <tenon/ops/operators.hpp>

#include "support/support.hpp"

namespace tenon::test {
namespace {

#ifndef DLPACK_MAJOR_VERSION
/// Release 1.0 of DLPack brought this structure, and the installed header is older.
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major;
    std::uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

TEST_CASE_TEMPLATE("tensors cross by DLPack without a copy", Managed, DLManagedTensor,
                   DLManagedTensorVersioned) {
  for (int i = 0; i <= static_cast<int>(DType::f8e8m0); ++i) {
    const Tensor tensor = Tensor::random(static_cast<DType>(i), {2, 3}, 1);
    {
      const Tensor back = from_dlpack(to_dlpack<Managed>(tensor));
      CHECK((back == tensor && back.data() == tensor.data() && !back.is_read_only()));
      CHECK(tensor.storage().use_count() == 2);
    }
    CHECK(tensor.storage().use_count() == 1);
  }
  const Tensor empty(DType::f32, {2, 0});
  Managed* shared = to_dlpack<Managed>(empty);
  CHECK(shared->dl_tensor.data == nullptr);
  CHECK(from_dlpack(shared) == empty);
  CHECK_ERROR(to_dlpack<Managed>(Tensor(DType::i4, {2})), "packs several elements of i4");
}

TEST_CASE("DLPack's codes give the 8-bit floats of the same formats") {
  // Each pair is a code, and the value of the byte 0x48 in its format.
  for (const auto& [code, value] :
       {std::pair<std::uint8_t, double>{10, 4}, {11, 2}, {12, 8}, {13, 4}, {14, 0x1p-55}}) {
    std::uint8_t byte = 0x48;
    const DLTensor foreign{&byte, {kDLCPU, 0}, 0, {code, 8, 1}, nullptr, nullptr, 0};
    CHECK(from_dlpack(foreign).to_vector<double>()[0] == value);
  }
}

TEST_CASE("a DLPack tensor is borrowed only if Tenon can read it in place") {
  std::array<float, 7> values{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  DLTensor foreign{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 4};
  CHECK(from_dlpack(foreign) == floats({2, 3}, {1, 2, 3, 4, 5, 6}));
  std::array<std::int64_t, 2> strides{1, 2};
  foreign.strides = strides.data();
  CHECK_ERROR(from_dlpack(foreign), "must be dense and row-major");
  foreign.data = nullptr;
  CHECK_ERROR(from_dlpack(foreign), "has no data");
  foreign.dtype = {kDLInt, 4, 1};
  CHECK_ERROR(from_dlpack(foreign), "has no type");
  foreign.device.device_type = kDLCUDA;
  CHECK_ERROR(from_dlpack(foreign), "host's memory");
}

TEST_CASE("a read-only DLPack tensor is never written, and stays read-only") {
  const Tensor source = floats({2}, {1, 2});
  auto* managed = to_dlpack<DLManagedTensorVersioned>(source);
  managed->flags = 1;
  managed->version.major = 2;
  CHECK_ERROR(from_dlpack(managed), "not version 2");
  managed->version.major = 1;
  const Tensor x = from_dlpack(managed);

  Graph g;
  g.output("y", g.input<float>("x", {2}) * 2);
  Context context(compile(g));
  CHECK(context.run({x})[0] == floats({2}, {2, 4}));
  CHECK_ERROR(context.run(Tensors{source.clone()}, Tensors{x}), "is read-only");
  CHECK(source == floats({2}, {1, 2}));

  CHECK(from_dlpack(to_dlpack<DLManagedTensorVersioned>(x.reshaped({1, 2}))).is_read_only());
  CHECK_ERROR(to_dlpack(x), "read-only");
  CHECK_FALSE(x.clone().is_read_only());
}

}  // namespace
}  // namespace tenon::test
