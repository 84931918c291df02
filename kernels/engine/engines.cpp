#include "engine/engines.hpp"

namespace tenon::detail {

Step in_sequence(RecycledVector<Step> steps) {
  return [steps = std::move(steps)](const Frame& frame) {
    for (const Step& step : steps) step(frame);
  };
}

}  // namespace tenon::detail
