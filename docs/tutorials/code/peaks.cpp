#include <tenon/export.hpp>

#include "spectrum.hpp"

TENON_EXPORT(peaks, tenon::operators<Peak, Spectrum>);
