#pragma once

/// From the files on the command line to the tensors that a model is run on.

#include <tenon/io/array_file.hpp>
#include <tenon/io/datum.hpp>

#include "cli/commands.hpp"

namespace tenon::cli {

/// A tensor as its file has it.
struct GivenInput {
  std::filesystem::path file;
  Tensor tensor;
};

/// All the arrays of an `.npz`, or of a file that `load_arrays` reads.
std::vector<NamedTensor> read_archive(const std::filesystem::path& file);

/// Reads the files, and exposes those of the graph's optional inputs that they give. The result has
/// an element for each input that the graph then has, without a tensor where none is given.
std::vector<GivenInput> read_inputs(const Arguments& arguments, Graph& graph);

/// Converts each tensor to its input's element type. Throws, naming the file, if one does not fit.
std::vector<Tensor> fit_inputs(std::vector<GivenInput> given, const std::vector<NamedType>& inputs);

/// Calls `make(input, position)` for each input that has no tensors yet, and puts in those of the
/// value that it returns.
void fill_missing(std::vector<Tensor>& tensors, const std::vector<NamedType>& inputs,
                  const std::function<Datum(const NamedDatumType&, std::size_t)>& make);

/// Both steps, for a model that has been compiled.
std::vector<Tensor> read_inputs(const Arguments& arguments, const std::vector<NamedType>& inputs);

}  // namespace tenon::cli
