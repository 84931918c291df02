#include "twins/threads.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include <ucontext.h>

#include <tenon/core/half.hpp>

tenon::test::gpu::ThreadPosition tenon_double_position;

namespace tenon::test::gpu {
namespace {

constexpr unsigned warp_size = 32;

[[noreturn]] void stop(const char* reason) {
  std::fprintf(stderr, "a kernel would hang on a GPU: %s\n", reason);
  std::abort();
}

/// Where a stack was left. `swapcontext` would do, but its system calls are ten times as slow.
using Bookmark = std::array<void*, 5>;

[[noreturn, gnu::noinline]] void jump_to(Bookmark& bookmark) {
  __builtin_longjmp(bookmark.data(), 1);
}

/// Calls `leave`, and returns when something jumps to the bookmark.
template <class Leave>
[[gnu::noinline]] void suspend(Bookmark& bookmark, const Leave& leave) {
  if (__builtin_setjmp(bookmark.data()) == 0) leave();
}

struct Fibre {
  static constexpr std::size_t stack_bytes = 512 << 10;

  Bookmark bookmark{};
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(stack_bytes);
  unsigned thread = 0;
};

/// The driver's lock lets only one block run at a time.
class Scheduler {
 public:
  /// The last thread starts first, since nothing may rely on their order.
  void run_block(const Entry& kernel, const void* parameters) {
    kernel_ = &kernel;
    parameters_ = parameters;
    unstarted_ = unfinished_ = kernel.threads;
    for (std::size_t used = 0; unfinished_ > 0;) {
      if (!ready_.empty()) {
        running_ = ready_.front();
        ready_.pop_front();
        suspend(main_, [&] { jump_to(running_->bookmark); });
      } else {
        if (unstarted_ == 0) stop("some threads wait at a barrier that others do not reach");
        running_ = used < fibres_.size() ? &fibres_[used] : &fibres_.emplace_back();
        ++used;
        suspend(main_, [&] { start_fibre(); });
      }
    }
  }

  void block_barrier() { meet(at_block_barrier_, kernel_->threads); }

  struct WarpBarrier {
    std::vector<Fibre*> waiting;
    std::array<const void*, warp_size> shown{};
  };
  WarpBarrier& warp_barrier(unsigned mask) {
    if ((mask >> running_->thread % warp_size & 1U) == 0) stop("a lane is not in its own mask");
    return at_warp_barriers_[{running_->thread / warp_size, mask}];
  }

  void meet(std::vector<Fibre*>& waiting, std::size_t count) {
    if (waiting.size() + 1 == count) {
      ready_.insert(ready_.end(), waiting.begin(), waiting.end());
      return waiting.clear();
    }
    waiting.push_back(running_);
    suspend(running_->bookmark, [&] { jump_to(main_); });
    tenon_double_position.thread.x = running_->thread;
  }

 private:
  void start_fibre();

  /// A fibre whose thread has ended takes the next, so a kernel without barriers needs only one.
  void run_threads() {
    while (unstarted_ > 0) {
      tenon_double_position.thread.x = running_->thread = --unstarted_;
      kernel_->run(parameters_);
      --unfinished_;
    }
    jump_to(main_);
  }

  const Entry* kernel_ = nullptr;
  const void* parameters_ = nullptr;
  unsigned unstarted_ = 0;
  unsigned unfinished_ = 0;
  Bookmark main_{};
  std::deque<Fibre> fibres_;
  Fibre* running_ = nullptr;
  std::deque<Fibre*> ready_;
  std::vector<Fibre*> at_block_barrier_;
  /// By warp and mask.
  std::map<std::pair<unsigned, unsigned>, WarpBarrier> at_warp_barriers_;
};

Scheduler scheduler;

void Scheduler::start_fibre() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {running_->stack.get(), 0, Fibre::stack_bytes};
  context.uc_link = nullptr;
  makecontext(&context, [] { scheduler.run_threads(); }, 0);
  setcontext(&context);
}

}  // namespace

void run_grid(const Entry& kernel, const void* parameters, unsigned blocks, unsigned shared_bytes) {
  std::vector<unsigned char> shared(shared_bytes);
  for (unsigned block = blocks; block-- > 0;) {
    std::ranges::fill(shared, 0xff);
    tenon_double_position = {{}, {block}, {kernel.threads}, {blocks}, shared.data()};
    scheduler.run_block(kernel, parameters);
  }
}

extern "C" {

void tenon_double_block_barrier() { scheduler.block_barrier(); }

void tenon_double_warp_barrier(unsigned mask) {
  scheduler.meet(scheduler.warp_barrier(mask).waiting, std::popcount(mask));
}

const void* const* tenon_double_show_to_warp(unsigned mask, const void* own) {
  Scheduler::WarpBarrier& barrier = scheduler.warp_barrier(mask);
  barrier.shown[tenon_double_position.thread.x % warp_size] = own;
  scheduler.meet(barrier.waiting, std::popcount(mask));
  return barrier.shown.data();
}

float from_f16_bits(unsigned short bits) { return std::bit_cast<f16>(bits); }
unsigned short to_f16_bits(float value) { return f16(value).bits; }
unsigned short to_bf16_bits(float value) { return bf16(value).bits; }

}  // extern "C"

}  // namespace tenon::test::gpu
