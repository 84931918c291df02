#pragma once

// NOLINTBEGIN(modernize-macro-to-enum): the preprocessor must see them.
#define TENON_VERSION_MAJOR 0
#define TENON_VERSION_MINOR 1
#define TENON_VERSION_PATCH 0
// NOLINTEND(modernize-macro-to-enum)
