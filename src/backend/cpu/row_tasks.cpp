#include "backend/cpu/row_tasks.h"

#include <array>
#include <list>
#include <vector>

#include "backend/cpu/deal.h"
#include "backend/cpu/grouper.h"
#include "backend/cpu/long_sum.h"
#include "backend/cpu/sorted_groups.h"
#include "common/hash.h"

namespace hotrow::cpu {
namespace {

constexpr std::int64_t kIdsForABucket = 2048;   // Their grouping fits the first-level cache
constexpr std::int64_t kMostIdsUndealt = 8192;  // And this the second
constexpr std::int64_t kMostBuckets = 1024;
constexpr std::int64_t kIdsForADealer = 4096;

/// Rows that a sample shows to be too much for one thread. One that is missed only costs time.
class HotRows {
 public:
  static constexpr int kSlots = 64;

  HotRows() { rows_.fill(kNoId); }

  /// Each slot holds a majority vote among the ids that hash to it.
  void find_in(Ids ids, std::int64_t skip, int workers) {
    constexpr std::int64_t kVotes = 4;  // For a piece of addends
    const auto stride = std::max<std::int64_t>(kPieceAddends / kVotes, std::ssize(ids) / 1024);
    std::array<int, kSlots> lead{};
    for (std::int64_t at = 0; at + stride <= std::ssize(ids); at += stride) {
      const std::int64_t id = ids[at + (((mix64(at) >> 32) * stride) >> 32)];
      const std::size_t slot = slot_of(id);
      rows_[slot] = lead[slot] == 0 ? id : rows_[slot];
      lead[slot] += rows_[slot] == id ? 1 : -1;
    }
    const std::int64_t least = std::max(kVotes, std::ssize(ids) / stride / 4 / workers);
    for (int slot = 0; slot < kSlots; ++slot) {
      if (lead[slot] < least || rows_[slot] == skip) rows_[slot] = kNoId;
    }
  }

  static std::size_t slot_of(std::int64_t id) { return (id * kGoldenRatio) >> 58; }
  std::int64_t operator[](std::size_t slot) const { return rows_[slot]; }
  [[nodiscard]] bool any() const { return std::ranges::max(rows_) != kNoId; }

 private:
  std::array<std::int64_t, kSlots> rows_{};
};

/// A table's ids, dealt by row into buckets. One for each of `hot` follows those, and then one for
/// the skipped ids.
struct DealtTable {
  DealtTable(std::size_t number, const TableGradient& own, std::int64_t count, int workers)
      : table(number),
        buckets(count),
        // Neighbours stay together where there are enough, as their moments share a cache line.
        shift(std::clamp(bits_for(own.height / buckets) - 4, 0, 8)),
        deal(std::ssize(own.gradient->ids), buckets + HotRows::kSlots + 1,
             std::min(workers, worker_count(std::ssize(own.gradient->ids), kIdsForADealer))) {
    if (workers > 1 && LongSum::can_share(own.gradient->addends)) {
      hot.find_in(own.gradient->ids, own.gradient->skip, workers);
    }
  }

  void deal_part(std::int64_t part, const TableGradient& own) const {
    const Packing packing(*own.gradient, own.height);
    const std::int64_t* ids = own.gradient->ids.data();
    const std::int64_t skip = own.gradient->skip;
    const std::uint64_t count = buckets;
    const auto ordinary = [=, down = shift](auto i) { return bucket_of(ids[i] >> down, count); };
    if (skip == kNoId && !hot.any()) return deal.deal(part, ordinary, packing);
    const auto any = [=, this](std::int64_t i) {
      const std::size_t slot = HotRows::slot_of(ids[i]);
      const std::uint64_t bucket = choose(hot[slot] == ids[i], count + slot, ordinary(i));
      return choose(ids[i] == skip, count + HotRows::kSlots, bucket);
    };
    deal.deal(part, any, packing);
  }

  /// By arithmetic, since a branch would be mispredicted.
  static std::uint64_t choose(bool condition, std::uint64_t chosen, std::uint64_t other) {
    return other ^ ((chosen ^ other) & -static_cast<std::uint64_t>(condition));
  }

  std::size_t table;
  std::int64_t buckets;
  int shift;
  HotRows hot;
  Deal deal;
};

/// A stretch of a table's ids, or of one of its buckets.
struct Task {
  std::size_t table;
  std::int64_t first = 0;
  std::int64_t count = 0;
  const Deal* deal = nullptr;
  std::int64_t bucket = 0;
  LongSum* sum = nullptr;                ///< If the bucket is one row's
  const SortedGroups* sorted = nullptr;  ///< For ids and places that do not fit a word together
};

class RowTasks {
 public:
  RowTasks(std::span<const TableGradient> tables, int workers)
      : tables_(tables), workers_(workers) {
    std::int64_t total = 0;
    for (const TableGradient& table : tables) total += cost_of(*table.gradient);
    // Several tasks a thread even out skewed work and a core that is busy elsewhere.
    const std::int64_t task_cost =
        workers > 1 ? std::max(total / (std::int64_t{4} * workers), kGrainBytes) : total;
    for (std::size_t table = 0; table < tables.size(); ++table) split(table, task_cost);
    deal();
    for (const DealtTable& dealt : dealt_) add_buckets(dealt);
  }

  void run(const RowVisitor& visit) const {
    struct alignas(2 * kCacheLine) Worker : Grouper {};
    // All memory is taken first, so that a lack of it changes no row.
    std::vector<Worker> groupers(std::min<std::size_t>(workers_, tasks_.size()));
    std::int64_t most = 0;
    for (const Task& task : tasks_) most = std::max(most, task.count);
    for (Grouper& grouper : groupers) grouper.room_for(most);
    parallel_tasks(std::ssize(tasks_), workers_, [&](std::int64_t number, int worker) {
      const Task& task = tasks_[number];
      run(task, groupers[worker], [&](const Groups& groups, const Addends& addends) {
        if (groups.count > 0) visit(task.table, groups, addends, worker);
      });
    });
  }

 private:
  static bool needs_sort(const TableGradient& table) {
    return !Packing(*table.gradient, table.height).fits() || table.gradient->ids.size() >> 31 != 0;
  }

  void split(std::size_t table, std::int64_t task_cost) {
    const RowAddends& gradient = *tables_[table].gradient;
    const std::int64_t count = std::ssize(gradient.ids);
    if (count == 0 || gradient.addends.width == 0) return;
    if (needs_sort(tables_[table])) {
      tasks_.push_back(
          {.table = table, .sorted = &sorted_.emplace_back(gradient, tables_[table].height)});
      return;
    }
    const std::int64_t shares = cost_of(gradient) / task_cost;
    if (shares < 2 && count <= kMostIdsUndealt) {
      tasks_.push_back({table, 0, count});
      return;
    }
    const std::int64_t buckets = std::min(std::max(shares, count / kIdsForABucket), kMostBuckets);
    if (!gradient.is_distinct) {
      dealt_.emplace_back(table, tables_[table], buckets, workers_);
      return;
    }
    for (std::int64_t first = 0, step = (count / buckets) + 1; first < count; first += step) {
      tasks_.push_back({table, first, std::min(step, count - first)});
    }
  }

  void deal() const {
    std::vector<std::pair<const DealtTable*, int>> parts;
    for (const DealtTable& dealt : dealt_) {
      for (int part = 0; part < dealt.deal.parts(); ++part) parts.emplace_back(&dealt, part);
    }
    parallel_tasks(std::ssize(parts), workers_, [&](std::int64_t i, int) {
      const auto [dealt, part] = parts[i];
      dealt->deal_part(part, tables_[dealt->table]);
    });
  }

  void add_buckets(const DealtTable& dealt) {
    for (std::int64_t bucket = 0; bucket < dealt.buckets; ++bucket) {
      tasks_.push_back({dealt.table, 0, dealt.deal.size(bucket), &dealt.deal, bucket});
    }
    for (int slot = 0; slot < HotRows::kSlots; ++slot) {
      if (dealt.hot[slot] == kNoId) continue;
      const std::int64_t bucket = dealt.buckets + slot;
      LongSum& sum = sums_.emplace_back(tables_[dealt.table].gradient->addends, dealt.hot[slot],
                                        dealt.deal.size(bucket));
      for (std::int64_t piece = 0; piece < sum.pieces(); ++piece) {
        tasks_.push_back({dealt.table, piece * kPieceAddends, sum.size_of_piece(piece), &dealt.deal,
                          bucket, &sum});
      }
    }
  }

  template <class Visit>
  void run(const Task& task, Grouper& grouper, const Visit& visit) const {
    const auto [gradient, height] = tables_[task.table];
    if (task.sorted != nullptr) return visit(task.sorted->groups(), gradient->addends);
    const Packing packing(*gradient, height);
    std::uint64_t* entries = grouper.room_for(task.count);
    std::int64_t count = 0;
    if (task.deal != nullptr) {
      task.deal->copy(task.bucket, task.first, count = task.count, entries);
    } else {
      const std::int64_t* ids = gradient->ids.data();
      const std::int64_t skip = gradient->skip;
      in_stages(
          task.first, task.first + task.count,
          [=](std::int64_t i) { return std::pair(packing(i), ids[i] != skip ? 1 : 0); },
          [&](auto own) {
            entries[count] = own.first;
            count += own.second;
          });
    }
    if (task.sum == nullptr) {
      return visit(grouper.group(count, packing, height, gradient->is_distinct), gradient->addends);
    }
    const Groups listed{.entries = entries,
                        .position_mask = packing.position_mask(),
                        .by_offset = packing.by_offset()};
    if (task.sum->sum_piece(task.first / kPieceAddends, listed)) {
      visit(task.sum->group(), task.sum->total());
    }
  }

  std::span<const TableGradient> tables_;
  int workers_;
  std::list<DealtTable> dealt_;
  std::list<LongSum> sums_;
  std::list<SortedGroups> sorted_;
  std::vector<Task> tasks_;
};

}  // namespace

int workers_for(std::span<const TableGradient> tables) {
  std::int64_t total = 0;
  for (const TableGradient& table : tables) total += cost_of(*table.gradient);
  return worker_count(total, kGrainBytes);
}

void visit_rows(std::span<const TableGradient> tables, int workers, const RowVisitor& visit) {
  RowTasks(tables, workers).run(visit);
}

}  // namespace hotrow::cpu
