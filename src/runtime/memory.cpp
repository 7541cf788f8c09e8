#include "runtime/memory.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <mutex>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace hotrow {
namespace {

constexpr std::int64_t kHugePage = std::int64_t{2} << 20;

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(*-reserved-identifier)
#endif

// AddressSanitizer sees the bounds of heap blocks only.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr std::int64_t kSmallestMapping = std::int64_t{1} << 28;
constexpr std::align_val_t kAlignment{kCacheLine};

std::byte* new_aligned(std::int64_t bytes) {
  return static_cast<std::byte*>(::operator new(bytes, kAlignment, std::nothrow));
}

void delete_aligned(std::byte* data) { ::operator delete(data, kAlignment); }
#else
constexpr std::int64_t kSmallestMapping = std::int64_t{128} << 10;

/// An aligned `new` misses the allocator's cache for each thread. The byte before the data tells
/// where this block starts.
std::byte* new_aligned(std::int64_t bytes) {
  auto* block = static_cast<std::byte*>(::operator new(bytes + kCacheLine, std::nothrow));
  if (block == nullptr) return nullptr;
  const std::uintptr_t lead = kCacheLine - (reinterpret_cast<std::uintptr_t>(block) % kCacheLine);
  block[lead - 1] = static_cast<std::byte>(lead);
  return block + lead;
}

void delete_aligned(std::byte* data) { ::operator delete(data - std::to_integer<int>(data[-1])); }
#endif

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::int64_t bytes)
      : message_("hotrow cannot allocate " + std::to_string(bytes >> 20) + " MiB") {}
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing
};

/// Sizes come in steps of an eighth, so that batches of slightly different sizes share blocks.
std::int64_t capacity_for(std::int64_t bytes) {
  if (bytes > kLargestBlock) throw OutOfMemory(bytes);
  const auto step =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 8);
  return round_up(bytes, bytes < kHugePage / 2 ? std::max<std::int64_t>(step, 64 << 10)
                                               : std::max(step, kHugePage));
}

bool wants_huge_pages(std::int64_t capacity, Pages pages) {
  return capacity >= (pages == Pages::kHuge ? 1 : 8) * kHugePage;
}

/// Null if the system refuses.
std::byte* try_to_map(std::int64_t capacity, int access, Pages pages = Pages::kHuge) {
  const std::int64_t slack = wants_huge_pages(capacity, pages) ? kHugePage : 0;
  void* mapped = mmap(nullptr, capacity + slack, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<std::byte*>(mapped);
  if (slack == 0) return start;
  const auto lead = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(start) % kHugePage);
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + capacity, slack - lead);
#ifdef MADV_HUGEPAGE
  madvise(start + lead, capacity, MADV_HUGEPAGE);
#endif
  return start + lead;
}

/// Tries once more after the pool was given back.
template <class Attempt>
auto insist(std::int64_t bytes, const Attempt& attempt) {
  if (const auto result = attempt()) return result;
  if (Buffer::drain_pool()) {
    if (const auto result = attempt()) return result;
  }
  throw OutOfMemory(bytes);
}

std::byte* map_pages(std::int64_t capacity, Pages pages = Pages::kHuge) {
  return insist(capacity, [&] { return try_to_map(capacity, PROT_READ | PROT_WRITE, pages); });
}

/// How many addresses to set aside for a block that is to grow in place. They cost no memory.
std::int64_t room_for(std::int64_t bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return 2 * bytes;
  const std::int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // With all of it for each, a thousand small tables would use up the addresses.
  return std::max(2 * bytes, std::min(memory >> 14, bytes) << 14);
}

class Pool {
 public:
  /// Never destroyed, since arrays may outlive static objects.
  static Pool& instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  static int guard_from_forks() {
    static_cast<void>(instance());
    return pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                          [] { instance().mutex_.unlock(); });
  }

  std::byte* take(std::int64_t capacity) {
    const std::scoped_lock lock(mutex_);
    // The latest block is the likeliest to be in the cache.
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                    [&](const Block& block) { return block.capacity == capacity; });
    if (found == blocks_.rend()) return nullptr;
    std::byte* data = found->data;
    blocks_.erase(std::next(found).base());
    bytes_ -= capacity;
    return data;
  }

  void give(std::byte* data, std::int64_t capacity) {
    const std::scoped_lock lock(mutex_);
    while (bytes_ + capacity > Buffer::kPoolBytes || blocks_.size() == kMaxBlocks) free_oldest();
    blocks_.push_back({data, capacity});
    bytes_ += capacity;
  }

  bool drain(std::int64_t kept) {
    const std::scoped_lock lock(mutex_);
    const bool had_some = bytes_ > kept;
    while (bytes_ > kept) free_oldest();
    return had_some;
  }

 private:
  static constexpr std::size_t kMaxBlocks = 64;

  struct Block {
    std::byte* data;
    std::int64_t capacity;
  };

  Pool() { blocks_.reserve(kMaxBlocks); }

  void free_oldest() {
    munmap(blocks_.front().data, blocks_.front().capacity);
    bytes_ -= blocks_.front().capacity;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;  // Oldest first
  std::int64_t bytes_ = 0;
};

// Handlers run in reverse, and this one must follow the wait for writers, who may need the pool.
[[gnu::constructor(101)]] void guard_pool_from_forks() { Pool::guard_from_forks(); }

/// Whether no file is behind the bytes, and no other process shares them. Collapsing such pages
/// would read in all of the file, in a call that cannot be killed.
[[maybe_unused]] bool is_private_memory(const std::byte* data, std::int64_t bytes) {
  auto next = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t end = next + bytes;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; next < end && std::getline(maps, line);) {
    std::uintptr_t first = 0;
    std::uintptr_t last = 0;
    char dash = 0;
    std::string access;
    std::string offset;
    std::string disk;
    std::string inode;
    std::istringstream(line) >> std::hex >> first >> dash >> last >> access >> offset >> disk >>
        inode;
    if (last <= next) continue;
    if (first > next || !access.ends_with('p') || inode != "0") return false;
    next = last;
  }
  return next >= end;
}

}  // namespace

void prefer_huge_pages([[maybe_unused]] std::byte* data, [[maybe_unused]] std::int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, from Linux 6.1: for pages that are already in use
  const auto lead = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % kHugePage);
  const std::int64_t whole = (bytes - lead) / kHugePage * kHugePage;
  if (whole <= 0 || !is_private_memory(data + lead, whole)) return;
  // Unlike the advice, collapsing would override the system's "never".
  std::string setting;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), setting);
  if (madvise(data + lead, whole, MADV_HUGEPAGE) == 0 &&
      setting.find("[never]") == std::string::npos) {
    madvise(data + lead, whole, kCollapse);
  }
#endif
}

Buffer::Buffer(std::int64_t bytes) {
  if (bytes < kSmallestMapping) {
    data_ = insist(bytes, [&] { return new_aligned(bytes); });
    capacity_ = bytes;
    return;
  }
  capacity_ = capacity_for(bytes);
  source_ = capacity_ <= kPoolBytes ? Source::kPool : Source::kPages;
  data_ = Pool::instance().take(capacity_);
  if (data_ == nullptr) data_ = map_pages(capacity_);
}

Buffer Buffer::zeros(std::int64_t bytes, Pages pages) {
  if (bytes < kSmallestMapping) {
    Buffer buffer(bytes);
    std::memset(buffer.data_, 0, bytes);
    buffer.pages_ = pages;
    return buffer;
  }
  Buffer buffer;
  buffer.capacity_ = capacity_for(bytes);
  buffer.data_ = map_pages(buffer.capacity_, pages);
  buffer.pages_ = pages;
  buffer.source_ = Source::kPages;
  return buffer;
}

Buffer Buffer::growing_in_place(std::int64_t bytes, std::int64_t most) {
  if (bytes < kHugePage) return zeros(std::max(bytes, std::min(2 * bytes, most)));
  if (bytes > kLargestBlock) throw OutOfMemory(bytes);
  Buffer buffer;
  const std::int64_t room = round_up(std::max(bytes, std::min(room_for(bytes), most)), kHugePage);
  buffer.data_ = try_to_map(room, PROT_NONE);
  if (buffer.data_ == nullptr) return zeros(bytes);
  buffer.room_ = room;
  buffer.source_ = Source::kPages;
  buffer.grow(bytes);
  return buffer;
}

bool Buffer::drain_pool(std::int64_t kept) { return Pool::instance().drain(kept); }

void Buffer::grow(std::int64_t bytes) {
  if (bytes <= capacity_) return;
  if (bytes <= room_) {
    const std::int64_t capacity = std::min(capacity_for(bytes), room_);
    insist(bytes, [&] { return mprotect(data_, capacity, PROT_READ | PROT_WRITE) == 0; });
    capacity_ = capacity;
    return;
  }
  Buffer larger = zeros(std::max(bytes, capacity_ + (capacity_ / 2)), pages_);
#ifdef MREMAP_FIXED
  if (source_ == Source::kPages && room_ == 0) {
    if (mremap(data_, capacity_, larger.capacity_, MREMAP_MAYMOVE | MREMAP_FIXED, larger.data_) ==
        MAP_FAILED) {
      larger.data_ = nullptr;  // The call may have unmapped it, and another thread may own it now
      throw std::bad_alloc();
    }
    if (wants_huge_pages(larger.capacity_, pages_))
      madvise(larger.data_, larger.capacity_, MADV_HUGEPAGE);
    data_ = nullptr;
  }
#endif
  if (data_ != nullptr) std::memcpy(larger.data_, data_, capacity_);
  *this = std::move(larger);
}

void Buffer::populate([[maybe_unused]] std::int64_t begin,
                      [[maybe_unused]] std::int64_t end) const {
#ifdef __linux__
  constexpr int kPopulateWrite = 23;          // MADV_POPULATE_WRITE, from Linux 5.14
  constexpr std::int64_t kLeastBytes = 8192;  // For less, the call costs more than the faults.
  if (source_ != Source::kPages || std::min(end, capacity_) - begin < kLeastBytes) return;
  begin -= begin % sysconf(_SC_PAGESIZE);
  madvise(data_ + begin, std::min(end, capacity_) - begin, kPopulateWrite);
#endif
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  switch (source_) {
    case Source::kHeap:
      delete_aligned(data_);
      break;
    case Source::kPool:
      Pool::instance().give(data_, capacity_);
      break;
    case Source::kPages:
      munmap(data_, std::max(capacity_, room_));
      break;
  }
}

}  // namespace hotrow
