#include "ops/gpu_history.h"

#include <array>

namespace hotrow {
namespace {

struct Patch {
  ConstView from;
  View to;
};

/// Items `first` up to `last` of an array on the host, on their way to its twin.
template <class T>
Patch staged(const Backend& gpu, const T* items, T* twin, std::int32_t first, std::int32_t last) {
  static_assert(sizeof(T) % 8 == 0);
  const auto bytes = std::as_bytes(std::span(items + first, items + last));
  const Shape words{std::ssize(bytes) / 8};
  return {{gpu.stage(bytes), DType::kInt64, words}, {twin + first, DType::kInt64, words}};
}

}  // namespace

void GpuHistory::reserve_step(const Backend& gpu) {
  own_.reserve_step();
  const std::size_t open = own_.now() + 1 - own_.first_open();
  gpu.expect({.bytes = static_cast<double>((open * sizeof(Gap)) + sizeof(Copy::blocks))});
}

void GpuHistory::count_step(const Backend& gpu, const IdleStep& idle, Followers tables) {
  const std::int32_t first_open = own_.first_open();
  own_.add(idle);
  const auto [by_stamp, by_block, steps, now] = own_.gaps();
  // All are staged before the first copy, so that they cross together.
  const std::array patches{staged(gpu, by_stamp, copy()->gaps, first_open, now),
                           staged(gpu, by_block, copy()->blocks, 0, (now / Gaps::kBlock) + 1),
                           staged(gpu, steps, copy()->steps, now - 1, now)};
  for (const auto& [from, to] : patches) gpu.copy(from, to);
  for (StampedRows* table : tables)
    table->gaps = {copy()->gaps, copy()->blocks, copy()->steps, now};
  if (now < kMostSteps && !own_.must_clear()) return;
  for (StampedRows* table : tables) {
    gpu.catch_up({table, 1}, nullptr);
    gpu.zero({table->stamps, DType::kInt32, {table->height}});
    table->gaps.now = 0;
  }
  own_.clear();
}

}  // namespace hotrow
