#include "backend/cuda/upload.h"

#include <atomic>

#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {
namespace {

using Chunk = Pack<std::uint32_t, 4>;
constexpr std::int64_t kChunkBytes = sizeof(Chunk);

/// Carries the bytes in the kernel's arguments, which a CUDA graph keeps for its replays.
struct PutArguments {
  static constexpr std::int64_t kMostBytes = 3840;  // A kernel's arguments hold 4 KB
  Chunk* to;
  Chunk chunks[kMostBytes / kChunkBytes];

  __device__ void operator()(std::int64_t at) const { to[at] = chunks[at]; }
};

/// Pinned memory for longer lists. The host claims a slot, and the kernel that reads it frees it.
struct Staging {
  static constexpr std::int64_t kSlotBytes = 1 << 20;
  struct Slot {
    Chunk chunks[kSlotBytes / kChunkBytes];
    unsigned is_busy;
  };

  /// Null if the GPU has yet to read them all.
  Slot* claim() {
    for (Slot& slot : slots) {
      unsigned idle = 0;
      if (std::atomic_ref(slot.is_busy).compare_exchange_strong(idle, 1)) return &slot;
    }
    return nullptr;
  }

  Slot slots[8];
};

struct PutSlot {
  Chunk* to;
  Staging::Slot* slot;
  std::int64_t count;

  __device__ void operator()(std::int64_t /*block*/) const {
    constexpr int kTogether = 4;  // Each read crosses the bus
    for (std::int64_t first = threadIdx.x; first < count; first += kTogether * kBlockThreads) {
      Chunk chunks[kTogether] = {};
      for (std::int64_t k = 0, at = first; k < kTogether; ++k, at += kBlockThreads) {
        if (at < count) chunks[k] = slot->chunks[at];
      }
      for (std::int64_t k = 0, at = first; k < kTogether; ++k, at += kBlockThreads) {
        if (at < count) to[at] = chunks[k];
      }
    }
    __syncthreads();
    if (threadIdx.x == 0) *static_cast<volatile unsigned*>(&slot->is_busy) = 0;
  }
};

/// Queues a copy of the first of the bytes, and returns how many that is.
std::int64_t put_some(const Context& context, std::span<const std::byte> bytes, Chunk* to) {
  auto* stream = static_cast<cudaStream_t>(context.stream);
  const bool is_long = std::ssize(bytes) > PutArguments::kMostBytes && !is_capturing(stream);
  if (auto* slot = is_long ? Pinned<Staging>::of(context.device_index).claim() : nullptr) {
    const std::int64_t size = std::min<std::int64_t>(std::ssize(bytes), Staging::kSlotBytes);
    std::memcpy(slot->chunks, bytes.data(), size);
    launch(stream, kBlockThreads, block_kernel<PutSlot>, PutSlot{to, slot, size / kChunkBytes},
           std::int64_t{1});
    return size;
  }
  const std::int64_t size = std::min<std::int64_t>(std::ssize(bytes), PutArguments::kMostBytes);
  PutArguments put{to, {}};
  std::memcpy(put.chunks, bytes.data(), size);
  launch(stream, size / kChunkBytes, thread_kernel<PutArguments>, put, size / kChunkBytes);
  return size;
}

}  // namespace

std::byte* Uploads::add(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  const std::int64_t size = round_up(std::ssize(bytes), kChunkBytes);
  std::byte* place = arena_.take_next(size);
  if (place != target_ + waiting_.size()) {
    flush();
    target_ = place;
  }
  waiting_.insert(waiting_.end(), bytes.begin(), bytes.end());
  waiting_.resize(place + size - target_);
  return place;
}

void Uploads::flush() {
  for (std::span<const std::byte> left = waiting_; !left.empty();) {
    const std::int64_t size = put_some(context_, left, reinterpret_cast<Chunk*>(target_));
    target_ += size;
    left = left.subspan(size);
  }
  waiting_.clear();
}

}  // namespace hotrow::cuda
