// The CUDA back end, for the length of one call. It queues kernels on the caller's stream.
//
// No kernel trusts the ids: the checks only record a fault, and the work goes on without it.
#pragma once

#include <exception>

#include "backend/backend.h"
#include "backend/cuda/api.h"
#include "backend/cuda/checks.h"
#include "backend/cuda/upload.h"

namespace hotrow::cuda {

/// The back end for a GPU: it queues each call's kernels on a stream.
class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Context& context);
  /// Launches the checks that no kernel has adopted.
  ~CudaBackend() override;

  [[nodiscard]] const Context& context() const { return context_; }
  /// The caller's stream, on which all uploads so far are now queued.
  [[nodiscard]] cudaStream_t stream() const;

  /// Scratch that lasts as long as the back end.
  template <class T>
  [[nodiscard]] T* scratch(std::int64_t count) const {
    return reinterpret_cast<T*>(arena_.take(Shape{count, sizeof(T)}.size()));
  }
  /// A copy of host memory in scratch, for the kernels that follow. Nothing waits for it.
  template <class T, std::size_t kExtent>
  [[nodiscard]] T* upload(std::span<const T, kExtent> items) const {
    return reinterpret_cast<T*>(uploads_.add(std::as_bytes(items)));
  }

  [[nodiscard]] PendingChecks& checks() const { return checks_; }
  [[nodiscard]] Reporter reporter(const Subject& subject) const {
    return {context_.device_index, subject};
  }
  /// Waits for the checks so far, and throws their fault.
  void settle() const;

  void expect(const ScratchNeeds& needs) const override { arena_.expect(needs); }
  [[nodiscard]] Memory allocate(std::int64_t bytes) const override;
  [[nodiscard]] Memory allocate_lasting(std::int64_t bytes) const override;
  void transfer(void* to, const void* from, std::int64_t bytes) const override;
  [[nodiscard]] const std::byte* stage(std::span<const std::byte> bytes) const override {
    return upload(bytes);
  }
  void wait() const override;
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
  void catch_up(std::span<const StampedRows> tables, const BagList* bags) const override;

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

 private:
  Context context_;
  CurrentDevice current_;
  int exceptions_ = std::uncaught_exceptions();
  mutable Arena arena_{context_};
  mutable Uploads uploads_{context_, arena_};
  mutable PendingChecks checks_{*this};
};

}  // namespace hotrow::cuda
