// Works on blocks of tokens: first the tokens that each one sees, then the hashes, then the ids.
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
    int visible = 0;
    for (int i = 1 - order; i < count; ++i) {
      bool is_cut = false;
      tokens_[kLongestNGram + i] = hashing.token(sequence, first + i, is_cut);
      if (i >= 0) visible_[i] = visible;
      visible = is_cut ? 0 : visible + 1;
    }
  }

  void hash(const HashHead& head) {
    const std::uint64_t pad = hashing_.pad;
    const int count = count_;
    std::uint64_t sums[kTokensInABlock];
    for (int i = 0; i < count; ++i) sums[i] = head.multipliers[0] * tokens_[kLongestNGram + i];
    for (int k = 1; k < head.order; ++k) {
      const std::uint64_t multiplier = head.multipliers[k];
      const std::uint64_t* earlier = tokens_ + kLongestNGram - k;
      const auto product = [&](int i) {
        return multiplier * (visible_[i] >= k ? earlier[i] : pad);
      };
      if (hashing_.sums) {
        for (int i = 0; i < count; ++i) sums[i] += product(i);
      } else {
        for (int i = 0; i < count; ++i) sums[i] ^= product(i);
      }
    }
    for (int i = 0; i < count; ++i) hashes_[i] = hashing_.wrapped(sums[i]);
    is_in_pieces_ = false;
  }

  void write(const HashHead& head, std::int64_t* __restrict out, std::int64_t pitch) const {
    for (int i = 0; i < count_; ++i) out[i * pitch] = head.id_of(hashes_[i]);
  }

  void write(const HeadLanes heads, std::int64_t* __restrict out, std::int64_t pitch) {
    constexpr std::int32_t kMask = (1 << 21) - 1;
    const int count = count_;
    for (int i = 0; !is_in_pieces_ && i < count; ++i) {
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
  TokenHashing hashing_;
  int count_;
  bool is_in_pieces_ = false;
  std::uint64_t tokens_[kLongestNGram + kTokensInABlock];
  std::int64_t visible_[kTokensInABlock];  // How many of the tokens before it each one sees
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
