#include "cuda/gpu.hpp"

#include "cuda/device/kernels.hpp"
#include "cuda/stream.hpp"

/// What nvcc made of `device/kernels.cu`.
// NOLINTNEXTLINE(*-redundant-declaration): the unity file may have its definition first.
extern "C" unsigned long long tenon_cuda_image[];

namespace tenon::detail::kernels::cuda {
namespace {

CUdevice find_device(const Driver& driver, int ordinal) {
  int version = 0;
  driver.cuDriverGetVersion(&version);
  require(version / 1000 >= CUDA_VERSION / 1000, "NVIDIA's driver is for CUDA ", version / 1000,
          ", but Tenon was built with CUDA ", CUDA_VERSION / 1000);
  driver.cuInit(0);
  int count = 0;
  driver.cuDeviceGetCount(&count);
  require(ordinal >= 0 && ordinal < count, "there is no GPU ", ordinal, "; CUDA finds ", count);
  CUdevice device = 0;
  driver.cuDeviceGet(&device, ordinal);
  return device;
}

}  // namespace

Gpu::Gpu(const CudaOptions& options) : records_graphs_(options.graphs) {
  const Driver& driver = Driver::open();
  const CUdevice device = find_device(driver, options.device);
  std::array<char, 256> name{};
  driver.cuDeviceGetName(name.data(), name.size() - 1, device);
  name_ = name.data();
  for (const CUdevice_attribute digit : {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                         CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR}) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, digit, device);
    compute_capability_ = 10 * compute_capability_ + value;
  }

  CUcontext context = nullptr;
  driver.cuDevicePrimaryCtxRetain(&context, device);
  context_ = {context,
              [&driver, device](CUcontext) { driver.cuDevicePrimaryCtxRelease.unchecked(device); }};

  module_ = own(load_kernels(), driver.cuModuleUnload);
  for (const char* kernel : kernel_names) {
    current()->cuModuleGetFunction(&kernels_.emplace_back(), module_.get(), kernel);
  }
  uploads_ = make_stream();
}

/// A driver takes machine code from any toolkit of its major version, but PTX from no newer one.
CUmodule Gpu::load_kernels() const {
  const Current driver = current();
  CUmodule module = nullptr;
  const CUresult status = driver->cuModuleLoadData.unchecked(&module, tenon_cuda_image);
  require(status != CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "Tenon has no machine code for ", name_,
          ", and NVIDIA's driver is too old to compile the PTX of CUDA ", CUDA_VERSION / 1000, ".",
          CUDA_VERSION % 1000 / 10, "; update it, or add this GPU to -Dgpu_architectures");
  require(status != CUDA_ERROR_NO_BINARY_FOR_GPU, "Tenon has no code for ", name_,
          "; add it to -Dgpu_architectures");
  driver->check("cuModuleLoadData", status);
  return module;
}

std::shared_ptr<std::byte> Gpu::allocate(std::int64_t bytes) const {
  // The driver refuses to allocate nothing.
  if (bytes == 0) return nullptr;
  CUdeviceptr address = 0;
  within([&] { return concat("allocating ", bytes, " bytes on ", name_); },
         [&] { current()->cuMemAlloc(&address, bytes); });
  return own(std::bit_cast<std::byte*>(address),
             [](std::byte* data) { Driver::open().cuMemFree.unchecked(device_pointer(data)); });
}

std::unique_ptr<Queue> Gpu::make_queue() const {
  return std::make_unique<Stream>(shared_from_this());
}

std::shared_ptr<std::byte> Gpu::upload(std::span<const std::byte> bytes) const {
  std::shared_ptr<std::byte> copy = allocate(std::ssize(bytes));
  if (bytes.empty()) return copy;
  const Current driver = current();
  driver->cuMemcpyAsync(device_pointer(copy.get()), device_pointer(bytes.data()), bytes.size(),
                        uploads_.get());
  driver->cuStreamSynchronize(uploads_.get());
  return copy;
}

Owned<CUstream> Gpu::make_stream() const {
  CUstream stream = nullptr;
  current()->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return own(stream, Driver::open().cuStreamDestroy);
}

Owned<CUevent> Gpu::make_event() const {
  CUevent event = nullptr;
  current()->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return own(event, Driver::open().cuEventDestroy);
}

}  // namespace tenon::detail::kernels::cuda
