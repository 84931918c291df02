#include "bindings/c/errors.hpp"

#include <atomic>

#include "core/cancellation.hpp"

struct tenon_error {  // NOLINT(readability-identifier-naming)
  tenon_status status;
  const char* message;
  /// Holds the message, unless that is a literal.
  std::string* text = nullptr;
};

namespace tenon::bindings {
namespace {

class NullArgument : public Error {
 public:
  using Error::Error;
};

/// It is no `Error`, since planning takes one of those as a reason to try another way.
class Cancelled : public std::exception {};

/// The callback of one thread, and its answer, which the helpers of that thread's run read.
struct Watch : detail::Cancellation {
  int (*should_cancel)(void*) = nullptr;
  void* data = nullptr;
  std::atomic<bool> is_cancelled = false;
};

void poll_watch(detail::Cancellation& polled) {
  auto& watch = static_cast<Watch&>(polled);
  const bool is_own_thread = detail::cancellation == &polled;
  if (is_own_thread && !watch.is_cancelled && watch.should_cancel(watch.data) != 0)
    watch.is_cancelled = true;
  if (watch.is_cancelled) throw Cancelled();
}

constinit thread_local Watch own_watch{{poll_watch}};

// These two are never released, so reporting them needs no memory.
constinit tenon_error out_of_memory{TENON_OUT_OF_MEMORY, "out of memory"};
constinit tenon_error cancelled{TENON_CANCELLED, "the run was cancelled"};

tenon_error* new_error(tenon_status status, const char* message) noexcept try {
  auto text = std::make_unique<std::string>(message);
  return new tenon_error{status, text->c_str(), text.release()};
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

}  // namespace

void refuse_null(const char* parameter) {
  throw NullArgument(detail::concat(parameter, " is null"));
}

tenon_error* current_error() noexcept {
  if (own_watch.is_cancelled.exchange(false)) return &cancelled;
  try {
    throw;
  } catch (const NullArgument& error) {
    return new_error(TENON_NULL_ARGUMENT, error.what());
  } catch (const Unsupported& error) {
    return new_error(TENON_UNSUPPORTED, error.what());
  } catch (const Error& error) {
    return new_error(TENON_REFUSED, error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new_error(TENON_FAILED, error.what());
  } catch (...) {
    return new_error(TENON_FAILED, "something other than a std::exception was thrown");
  }
}

}  // namespace tenon::bindings

int tenon_api_version() { return TENON_API_VERSION; }

tenon_status tenon_error_status(const tenon_error* error) {
  return error != nullptr ? error->status : TENON_OK;
}

const char* tenon_error_message(const tenon_error* error) {
  return error != nullptr ? error->message : "";
}

void tenon_error_release(tenon_error* error) {
  if (error == nullptr || error->text == nullptr) return;
  delete error->text;
  delete error;
}

void tenon_set_cancel_callback(int (*should_cancel)(void*), void* data) {
  auto& watch = tenon::bindings::own_watch;
  watch.should_cancel = should_cancel;
  watch.data = data;
  watch.is_cancelled = false;
  tenon::detail::cancellation = should_cancel != nullptr ? &watch : nullptr;
}
