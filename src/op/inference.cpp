#include <algorithm>

#include <tenon/op/inference.hpp>

namespace tenon {

const TensorType& Ports::input_type(int i) const {
  const std::optional<TensorType>* type = i >= 0 && i < input_count() ? &inputs_[i] : nullptr;
  if (type == nullptr || !*type) fail("input ", i, " was not given");
  return **type;
}

bool Ports::inputs_have_ranks() const {
  return std::ranges::all_of(inputs_, [](const auto& in) { return !in || in->shape.has_rank(); });
}

void Inference::refine_input_type(int i, const TensorType& type) {
  TensorType refined = input_type(i);
  require(refined.admits(type), "input ", i, " must be ", type, ", got ", refined);
  if (refined.refine(type)) inputs_[i] = std::move(refined);
}

void Inference::refine_output_type(int i, const TensorType& type) {
  require(output_type(i).admits(type), "output ", i, " would be both ", output_type(i), " and ",
          type);
  outputs_[i].refine(type);
}

bool Inference::same_rank(int input, int output) {
  if (this->input(input).has_rank()) {
    refine_output(output, Shape::of_rank(this->input(input).rank()));
  } else if (this->output(output).has_rank()) {
    refine_input(input, Shape::of_rank(this->output(output).rank()));
  }
  return this->output(output).has_rank();
}

void Inference::same_shape(int input, int output) {
  refine_output(output, this->input(input));
  refine_input(input, this->output(output));
}

}  // namespace tenon
