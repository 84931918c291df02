#include "engine/engines.hpp"

namespace tenon::detail {

Step::Step(const void* closure, void (*destroy)(const void*), Invoker call)
    : closure_(closure, destroy), call_(call) {}

Step in_sequence(std::vector<Step> steps) {
  return [steps = std::move(steps)](const Frame& frame) {
    for (const Step& step : steps) step(frame);
  };
}

}  // namespace tenon::detail
