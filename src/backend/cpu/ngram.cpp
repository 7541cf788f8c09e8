#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

void CpuBackend::encode_ngrams(const ConstView& features, std::span<const NGramDigit> digits,
                               std::int64_t* out) const {
  constexpr std::int64_t kDigitsForAThread = 16384;
  const auto kernel = kernels().encode_ngrams;
  const std::int64_t stride = stride_of(features, 0);
  parallel_for(features.dim(0), kDigitsForAThread / std::ssize(digits), [&](auto begin, auto end) {
    kernel({features.data() + (begin * stride), features.dtype(), end - begin, stride},
           digits.data(), std::ssize(digits), out + begin);
  });
}

void CpuBackend::hash_ngrams(const TokenHashing& hashing, std::int64_t count,
                             std::span<const HashHead> heads, std::int64_t* out) const {
  constexpr std::int64_t kIdsForAThread = 8192;
  const auto kernel = kernels().hash_ngrams;
  parallel_for(count, kIdsForAThread / std::ssize(heads), [&](auto begin, auto end) {
    kernel(hashing, begin, end, heads.data(), std::ssize(heads), out);
  });
}

}  // namespace hotrow::cpu
