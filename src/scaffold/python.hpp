#pragma once

/// Makes a new project a Python package too, with an operator library and tests for pytest.

#include "scaffold/cpp_text.hpp"
#include "scaffold/spec.hpp"

namespace tenon::scaffold {

/// Adds to the result of `project_files`.
void add_python_files(const Spec& spec, std::map<std::string, std::string>& files);

}  // namespace tenon::scaffold
