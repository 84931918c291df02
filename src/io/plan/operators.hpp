#pragma once

#include <tenon/op/op.hpp>

namespace tenon::detail::saved {

/// Whether it is one of the private operators that only passes make.
bool is_planned_form(const OpRecord& record);

}  // namespace tenon::detail::saved
