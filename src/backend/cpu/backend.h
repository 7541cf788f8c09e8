// The CPU back end. Its drivers split work among threads and own the scratch; kernels/ does the
// rest.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/kernels/kernels.h"
#include "runtime/isa.h"

namespace hotrow::cpu {

/// The kernels of the chosen instruction set.
const Kernels& kernels();

/// Bytes that are worth a thread of their own.
inline constexpr std::int64_t kGrainBytes = 64 << 10;

/// How many rows of `bytes` are worth a thread. A row costs at least its cache line.
inline std::int64_t row_grain(std::int64_t bytes) {
  return kGrainBytes / std::max(bytes, kCacheLine);
}

/// Whether an output is best written past the cache, out of which it would push the hot rows.
inline bool is_streamed(std::int64_t bytes, int workers) {
  return bytes >= (std::int64_t{2} << 20) * workers && streaming_pays();
}

/// The flat position of the first float that is NaN, or of a size above `limit`; else the size.
std::int64_t find_above(const ConstView& values, double limit);

/// The back end for host memory: it shares each call among threads.
class CpuBackend final : public Backend {
 public:
  [[nodiscard]] bool is_host() const override { return true; }
  [[nodiscard]] Memory allocate(std::int64_t bytes) const override;
  [[nodiscard]] Memory allocate_lasting(std::int64_t bytes) const override;
  void transfer(void* to, const void* from, std::int64_t bytes) const override;
  [[nodiscard]] const std::byte* stage(std::span<const std::byte> bytes) const override {
    return bytes.data();
  }
  void wait() const override {}
  void copy(const ConstView& from, const View& to) const override;
  void convert(const ConstView& from, const View& to) const override;
  void zero(const View& out) const override;
  void sequence(std::int64_t step, std::int64_t count, std::int64_t* out) const override;

  void check_ids(const Subject& subject, Ids ids, IdLimit limit) const override;
  void check_offsets(const Subject& subject, Ids offsets, std::int64_t id_count) const override;
  void check_bag_ids(const Subject& subject, std::span<const Feature> features, const BagList& bags,
                     bool several_tables) const override;
  double check_magnitudes(const Subject& subject, const ConstView& values,
                          double limit) const override;
  std::int64_t positions_without(Ids ids, std::int64_t skip, std::int64_t limit,
                                 std::int64_t* positions) const override;

  void gather(const ConstView& x, int dim, Ids ids, const View& out) const override;

  void sum_rows(std::span<const TableSum> tables) const override;
  void merge_rows(std::span<TableMerge> tables) const override;
  void update_rows(std::span<const TableUpdate> tables) const override;
  void start_rows(const FreshRows& fresh, const std::int64_t* ids, std::int64_t first,
                  std::int64_t count) const override;

  void pool(std::span<const Feature> features, const BagList& bags, const View& out) const override;
  [[nodiscard]] BagAddends bag_backward(std::span<const Feature> features, std::int64_t tables,
                                        const BagList& bags, const ConstView& grad) const override;
  void dot_bags(std::span<const Feature> features, const BagList& bags, const ConstView& grad,
                const View& out) const override;
  void quantize(const ConstView& table, int bits, const View& out) const override;

  void count_rows(const View& prev_iter, const View& counter, Ids ids, std::int64_t iteration,
                  double halflife) const override;
  void encode_ngrams(const ConstView& features, std::span<const NGramDigit> digits,
                     std::int64_t* out) const override;
  void hash_ngrams(const TokenHashing& hashing, std::int64_t count, std::span<const HashHead> heads,
                   std::int64_t* out) const override;
  void focus(const ConstView& x, int axis, Ids indexes, const View& out) const override;
};

}  // namespace hotrow::cpu
