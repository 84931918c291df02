/// An object file of its own, which the linker passes over where there is a `TENON_EXPORT`.

#include <tenon/export.hpp>

tenon::detail::Exported tenon::detail::exported() { return {"tenon", {}, all_formats}; }
