// Embedding tables that are larger than memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "hotrow/tables.h"

namespace hotrow {

class DiskTables;

namespace detail {
/// One step on table 0 by `optimizer`, from distinct rows, of which there may be more than fit in
/// memory. `counts` says how many ids each stands for. `only_loads` does all that can fail
/// beforehand, and takes no step.
void update_rows(DiskTables& tables, const Optimizer& optimizer, const ConstView& rows,
                 const ConstView& values, const std::optional<ConstView>& counts, bool only_loads);
std::vector<std::filesystem::path> base_files(const DiskTables& tables);
}  // namespace detail

/// Some first weights of a table, which lie row after row in a file, as a tensor of a safetensors
/// file does. A table's parts are listed in order, and must hold all its rows.
struct BasePart {
  std::int64_t table = 0;
  std::filesystem::path path;
  std::int64_t offset = 0;  ///< In bytes, from the start of the file
  std::int64_t rows = 0;
  DType dtype = DType::kFloat32;
};

/// Counts since the tables were opened. A row counts once in a batch.
struct DiskStats {
  std::int64_t hits = 0;        ///< Rows that were in memory
  std::int64_t misses = 0;      ///< Rows that a call had to wait for
  std::int64_t prefetched = 0;  ///< Rows that `prefetch` brought in
  std::int64_t bytes_read = 0;
  std::int64_t bytes_written = 0;
  std::int64_t stored_rows = 0;  ///< That are on disk now
};

/// `Tables` in a folder, of which only the hottest rows are in memory. They give the same bits.
///
/// A row that was never updated takes no space. Calls run on the CPU, and may come from any thread.
/// One that throws has changed nothing; a fault of the disk is a
/// `std::filesystem::filesystem_error`. Rules that move every row, such as "adamw", are refused.
class DiskTables {
 public:
  static constexpr std::int64_t kDefaultMemory = std::int64_t{2} << 30;

  /// Makes new tables. `memory` bounds, in bytes, the cached rows and their optimiser's state.
  /// `base` is read in place, and never written.
  DiskTables(const std::filesystem::path& folder, const std::vector<TableSize>& sizes,
             const TablesOptions& options = {}, std::int64_t memory = kDefaultMemory,
             const std::vector<BasePart>& base = {});
  /// As of the last commit. Only one object, in any process, may have a folder open.
  static DiskTables open(const std::filesystem::path& folder, std::int64_t memory = kDefaultMemory);

  /// As in `Tables`.
  [[nodiscard]] Shape output_shape(const Bags& bags) const;
  [[nodiscard]] DType output_dtype() const;
  void forward(const Bags& bags, const View& out);
  void update(const ConstView& grad, const Bags& bags);

  /// Checks a later batch, and returns while another thread loads its rows.
  void prefetch(const Bags& bags);

  /// Copies any number of rows. `out` has the shape of `ids` and then the width, and the table's
  /// type.
  void read(std::int64_t table, const ConstView& ids, const View& out) const;
  /// The rows that were ever updated, in rising order.
  [[nodiscard]] std::vector<std::int64_t> changed_rows(std::int64_t table);

  /// Makes all steps so far durable.
  void commit();
  /// Gives up the folder and the memory, as the destructor does. Neither commits.
  void close();
  [[nodiscard]] bool is_closed() const;

  [[nodiscard]] const std::vector<TableSize>& sizes() const;
  [[nodiscard]] TablesOptions options() const;
  [[nodiscard]] std::int64_t step() const;
  [[nodiscard]] double lr() const;
  void set_lr(double lr);
  [[nodiscard]] DiskStats stats() const;

 private:
  friend void detail::update_rows(DiskTables& tables, const Optimizer& optimizer,
                                  const ConstView& rows, const ConstView& values,
                                  const std::optional<ConstView>& counts, bool only_loads);
  friend std::vector<std::filesystem::path> detail::base_files(const DiskTables& tables);
  DiskTables() = default;

  struct State;
  struct Delete {
    void operator()(State* state) const;
  };
  std::unique_ptr<State, Delete> state_;
};

}  // namespace hotrow
