#pragma once

/// Converts between the C API's views and ports, and Tenon's tensors and types.

#include <tenon/c_api.h>
#include <tenon/runtime/program.hpp>

namespace tenon::bindings {

/// Returns 0 for a type of less than a byte, which DLPack packs and Tenon does not.
tenon_dtype code_of(DType dtype);
/// Throws for those.
tenon_dtype result_code(DType dtype);
DType dtype_of_code(tenon_dtype code);

/// Makes a tensor of a caller's view. It throws without naming the view.
using Borrow = std::function<Tensor(const tenon_tensor& view)>;

/// It has no elements.
Tensor type_alone(const tenon_tensor& view);
/// Copies the elements only if they are not dense and aligned.
Tensor host_input(const tenon_tensor& view);
Tensor host_output(const tenon_tensor& view);
Tensor on_gpu(const tenon_tensor& view, int gpu);

/// Fills `tensors` with one for each of `ports`, in their order. `role` is "input" or "output".
/// Without `names`, it allocates nothing once `tensors` has room.
void borrow_all(std::string_view role, const std::vector<NamedType>& ports,
                const tenon_tensor* views, const char* const* names, std::size_t count,
                const Borrow& borrow, std::vector<Tensor>& tensors);
NamedTensors borrow_named(const tenon_tensor* views, const char* const* names, std::size_t count,
                          const Borrow& borrow);

/// The caller's places for results. They are null until all are filled.
class Results {
 public:
  Results(tenon_result** places, std::size_t count);

  /// Call it before a run that changes state. It throws unless there is a place for each.
  void expect(const std::vector<NamedType>& outputs) const;
  void fill(const std::vector<Tensor>& tensors) const;

 private:
  std::span<tenon_result*> places_;
};

/// Inputs or outputs as `tenon_port`s, with all that those point to.
class PortList {
 public:
  explicit PortList(const std::vector<NamedType>& types);
  PortList(const PortList&) = delete;
  PortList& operator=(const PortList&) = delete;

  void show(const tenon_port** ports, std::size_t* count) const;

 private:
  struct Held {
    NamedType named;
    std::vector<std::int64_t> shape{};
    std::vector<const char*> axis_names{};
  };

  std::vector<Held> held_;
  std::vector<tenon_port> ports_;
};

TensorType type_of_port(const tenon_port& port);

}  // namespace tenon::bindings
