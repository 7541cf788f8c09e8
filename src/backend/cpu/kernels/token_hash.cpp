// Works on blocks of tokens: first their hashes, and then the remainders of those.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

constexpr int kTokensInABlock = 128;
using Doubles = Vec<double>;
using Longs = Lanes<std::uint64_t, kLanes<double>>;
constexpr int kHeadLanes = kLanes<double>;

/// A few heads with the same multipliers, whose remainders are taken side by side, in doubles.
class HeadLanes {
 public:
  /// Below this, a piece of a hash times a power's remainder is exact.
  static constexpr std::int64_t kModulusLimit = 1 << 28;

  static bool fit(const HashHead* heads, std::int64_t count) {
    bool all = count >= kHeadLanes;
    for (int h = 0; all && h < kHeadLanes; ++h) {
      all = heads[h].modulus < kModulusLimit && (h == 0 || heads[h].repeats_multipliers);
    }
    return all;
  }

  explicit HeadLanes(const HashHead* heads) {
    for (int h = 0; h < kHeadLanes; ++h) {
      const HashHead& head = heads[h];
      modulus_[h] = static_cast<double>(head.modulus);
      middle_[h] = static_cast<double>(head.id_of(std::int64_t{1} << 21) - head.offset);
      top_[h] = static_cast<double>(head.id_of(std::int64_t{1} << 42) - head.offset);
      offset_[h] = head.offset - bit_cast<std::uint64_t>(kWhole);
    }
    inverse_ = 1 / modulus_;
  }

  /// From a hash's three pieces of 21 bits, of which the top one has the sign.
  [[nodiscard]] HOTROW_INLINE Longs ids(double low, double middle, double top) const {
    const Doubles alike =
        multiply_add(splat(top), top_, multiply_add(splat(middle), middle_, splat(low)));
    const Doubles nearest = multiply_add(alike, inverse_, splat(kWhole)) - kWhole;
    const Doubles rest = multiply_add(-nearest, modulus_, alike);
    return bit_cast<Longs>((rest < 0 ? rest + modulus_ : rest) + kWhole) + offset_;
  }

 private:
  /// Beside this a double has no fraction, and its low bits are the integer.
  static constexpr double kWhole = 0x1.8p52;

  Doubles modulus_{};
  Doubles inverse_{};
  Doubles middle_{};
  Doubles top_{};
  Longs offset_{};
};

class TokenBlock {
 public:
  TokenBlock(const TokenHashing& hashing, std::int64_t sequence, std::int64_t first, int count,
             int order)
      : hashing_(hashing), count_(count) {
    bool is_cut = false;
    for (int i = 1 - order; i < 0; ++i) {
      tokens_[kLongestNGram + i] = hashing.token(sequence, first + i, is_cut);
    }
    const Tokens own = hashing.tokens;
    for (int i = 0; i < count; ++i) tokens_[kLongestNGram + i] = own.at(sequence, first + i);
    for (int i = count; i % kLanes<double> != 0; ++i) tokens_[kLongestNGram + i] = 0;
  }

  void hash(const HashHead& head) {
    if (hashing_.has_boundary) {
      hashing_.sums ? hash_as<true, true>(head) : hash_as<false, true>(head);
    } else {
      hashing_.sums ? hash_as<true, false>(head) : hash_as<false, false>(head);
    }
    is_in_pieces_ = false;
  }

  void write(const HashHead& head, std::int64_t* __restrict out, std::int64_t pitch) const {
    const int count = count_;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) out[i * pitch] = head.id_of(hashes_[i]);
  }

  void write(const HeadLanes heads, std::int64_t* __restrict out, std::int64_t pitch) {
    constexpr std::int32_t kMask = (1 << 21) - 1;
    const int count = count_;
    const int unsplit = is_in_pieces_ ? 0 : count;
    for (int i = 0; i < unsplit; ++i) {
      low_[i] = static_cast<std::int32_t>(hashes_[i]) & kMask;
      middle_[i] = static_cast<std::int32_t>(hashes_[i] >> 21) & kMask;
      top_[i] = static_cast<std::int32_t>(static_cast<std::uint64_t>(hashes_[i]) >> 32) >> 10;
    }
    is_in_pieces_ = true;
    for (int i = 0; i < count; ++i) {
      const Longs ids = heads.ids(low_[i], middle_[i], top_[i]);
      __builtin_memcpy(out + (i * pitch), &ids, sizeof(ids));
    }
  }

 private:
  template <bool kSums, bool kHasBoundary>
  void hash_as(const HashHead& head) {
    const TokenHashing own = hashing_;
    for (int i = 0; i < count_; i += kLanes<double>) {
      const std::uint64_t* tokens = tokens_ + kLongestNGram + i;
      Longs hashes = read<Longs>(tokens) * head.multipliers[0];
      Longs is_cut{};
      for (int k = 1; k < head.order; ++k) {
        auto earlier = read<Longs>(tokens - k);
        if constexpr (kHasBoundary) {
          is_cut |= bit_cast<Longs>(earlier == static_cast<std::uint64_t>(own.boundary));
          earlier = (earlier & ~is_cut) | (static_cast<std::uint64_t>(own.pad) & is_cut);
        }
        const Longs products = earlier * head.multipliers[k];
        hashes = kSums ? hashes + products : hashes ^ products;
      }
      __builtin_memcpy(hashes_ + i, &hashes, sizeof(hashes));
    }
    for (int i = 0; own.unused_bits != 0 && i < count_; ++i) hashes_[i] = own.wrapped(hashes_[i]);
  }

  TokenHashing hashing_;
  int count_;
  bool is_in_pieces_ = false;
  std::uint64_t tokens_[kLongestNGram + kTokensInABlock];
  std::int64_t hashes_[kTokensInABlock];
  double low_[kTokensInABlock];
  double middle_[kTokensInABlock];
  double top_[kTokensInABlock];
};

}  // namespace

void hash_ngrams(const TokenHashing& hashing, std::int64_t begin, std::int64_t end,
                 const HashHead* heads, std::int64_t head_count, std::int64_t* out) {
  int order = 1;
  for (std::int64_t h = 0; h < head_count; ++h) order = max(order, heads[h].order);
  const std::int64_t length = hashing.tokens.length;
  while (begin < end) {
    const std::int64_t first = begin % length;
    const auto count =
        static_cast<int>(min<std::int64_t>(kTokensInABlock, min(length - first, end - begin)));
    TokenBlock block(hashing, begin / length, first, count, order);
    std::int64_t* ids = out + (begin * head_count);
    for (std::int64_t h = 0; h < head_count;) {
      if (!heads[h].repeats_multipliers) block.hash(heads[h]);
      if (count >= 8 && HeadLanes::fit(heads + h, head_count - h)) {
        block.write(HeadLanes(heads + h), ids + h, head_count);
        h += kHeadLanes;
      } else {
        block.write(heads[h], ids + h, head_count);
        ++h;
      }
    }
    begin += count;
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
