#include "hotrow/disk_tables.h"

#include <unistd.h>

#include <atomic>

#include "runtime/lock.h"
#include "tables/caller_tables.h"
#include "tables/disk/store.h"

namespace hotrow {

using disk::Key;
using disk::KeyedBatch;

struct DiskTables::State {
  State(const disk::Path& folder, std::optional<disk::Commit> fresh, std::int64_t memory)
      : store(std::in_place, folder, std::move(fresh), memory),
        sizes(store->now().sizes),
        options(store->now().options),
        groups(disk::groups_of(sizes)),
        group_count(store->groups().size()) {
    for (const auto& [rows, width] : sizes) {
      first_keys.push_back(store->first_rows().first_key(std::ssize(shapes)));
      shapes.push_back({ConstView(nullptr, options.dtype, {rows, width}, {0, 0})});
    }
    for (const std::int64_t table : options.features) feature_groups.push_back(groups[table]);
  }

  /// A batch that was checked against the whole tables, as keys.
  struct Checked {
    KeyedBatch batch;
    std::vector<std::int64_t> ends;  ///< Of each feature's ids
  };

  void check_usable(const Checks& check) const {
    if (process != getpid()) {
      check.fail(
          "the tables belong to the process that opened them, and not to one that it forked");
    }
    if (is_closed) check.fail("the tables are closed");
  }

  [[nodiscard]] disk::Prefetcher::Pause go_first(const Checks& check) {
    check_usable(check);
    return disk::Prefetcher::Pause(prefetcher);
  }

  /// Holds the lock, for the store's use.
  class Use {
   public:
    Use(State& state, const Checks& check) : held_((state.check_usable(check), state.lock)) {
      if (!state.store) check.fail("the tables are closed");
      store_ = &*state.store;
      if (!store_->is_abandoned()) return;
      check.fail("an earlier write failed halfway: close the tables, and open their last commit");
    }
    disk::Store* operator->() const { return store_; }

   private:
    Lock::Turn held_;
    disk::Store* store_ = nullptr;
  };

  [[nodiscard]] Checked checked(const Checks& check, const Bags& bags) const {
    const BagBatch batch(check, host_backend(), shapes, options.features, bags,
                         {.mode = options.mode});
    const BagList& list = batch.list();
    Checked own{{std::vector<std::vector<Key>>(group_count)}, {}};
    for (const std::int64_t table : options.features) {
      const std::int64_t begin = own.ends.empty() ? 0 : own.ends.back();
      const std::int64_t end = list.offsets[(std::ssize(own.ends) + 1) * list.batch];
      own.ends.push_back(end);
      std::vector<Key>& keys = own.batch.keys[groups[table]];
      if (group_count == 1) keys.reserve(list.id_count);
      for (auto key = keys.insert(keys.end(), list.ids + begin, list.ids + end);
           key != keys.end();) {
        *key++ += first_keys[table];
      }
    }
    return own;
  }

  /// The same bags over the caches. `ids` is room for their slots.
  [[nodiscard]] Bags cached(const Checked& own, Bags bags, std::vector<std::int64_t>& ids) const {
    std::vector<std::int64_t> taken(group_count);
    for (std::size_t f = 0; group_count > 1 && f < own.ends.size(); ++f) {
      const auto first = own.batch.slots[feature_groups[f]].begin() + taken[feature_groups[f]];
      const std::int64_t count = own.ends[f] - std::ssize(ids);
      ids.insert(ids.end(), first, first + count);
      taken[feature_groups[f]] += count;
    }
    bags.ids = ConstView((group_count > 1 ? ids : own.batch.slots[0]).data(), bags.ids.shape());
    return bags;
  }

  static std::vector<BagTable> caches(const Use& use) {
    std::vector<BagTable> all;
    for (const disk::WidthGroup& group : use->groups())
      all.push_back({group.cache->state().weights});
    return all;
  }

  /// For the next step. Its rows are rounded by their ids, as they would be in a `Tables`.
  [[nodiscard]] Trainee trainee(const Use& use, const Checks& check, const KeyedBatch& batch,
                                std::size_t group) const {
    const disk::RowCache& cache = *use->groups()[group].cache;
    const TableState state = cache.state();
    const std::int64_t step = use->now().step + 1;
    for (std::size_t i = 0; state.noise_keys != nullptr && i < batch.keys[group].size(); ++i) {
      const Key key = batch.keys[group][i];
      const std::int64_t table = use->first_rows().table_of(key);
      cache.noise_keys()[batch.slots[group][i]] =
          mix64(mix64(mix64(options.seed, table), step), key - first_keys[table]);
    }
    return {check, state, &use->optimizer(), {step, 0}};
  }

  disk::Visit visit(std::uint32_t number, bool counts) const {
    return {number, prefetcher.first_pinned(), counts, false};
  }

  [[nodiscard]] std::int64_t table(const Checks& check, std::int64_t number) const {
    if (number >= 0 && number < std::ssize(sizes)) return number;
    check.fail<IndexError>("table is ", number, ", but there are ", sizes.size(), " tables");
  }

  Lock lock;
  std::optional<disk::Store> store;
  KeyedBatch last;  // That `forward` had, which `update` usually has next
  std::uint64_t last_version = 0;
  std::int64_t last_size = 0;

  // These never change, and so need no lock.
  std::vector<TableSize> sizes;
  TablesOptions options;
  std::vector<std::int64_t> groups;  // Of each table
  std::size_t group_count;
  std::vector<std::int64_t> feature_groups;
  std::vector<Key> first_keys;
  std::vector<BagTable> shapes;  // Tables without memory, for the checks
  pid_t process = getpid();

  std::atomic<bool> is_closed = false;
  disk::Prefetcher prefetcher{[this](KeyedBatch& batch, std::int64_t done) {
    const Use use(*this, Checks("DiskTables.prefetch"));
    return use->admit_some(batch, done, prefetcher.first_pinned());
  }};
};

// In a forked child, the thread is gone, and the files and the lock are still the parent's.
void DiskTables::Delete::operator()(State* state) const {
  if (state->process == getpid()) delete state;
}

DiskTables::DiskTables(const std::filesystem::path& folder, const std::vector<TableSize>& sizes,
                       const TablesOptions& options, std::int64_t memory,
                       const std::vector<BasePart>& base)
    : state_(new State(folder,
                       disk::Commit{sizes, options,
                                    disk::describe_base(std::filesystem::absolute(folder), base)},
                       memory)) {}

DiskTables DiskTables::open(const std::filesystem::path& folder, std::int64_t memory) {
  DiskTables tables;
  tables.state_.reset(new State(folder, std::nullopt, memory));
  return tables;
}

Shape DiskTables::output_shape(const Bags& bags) const {
  return pooled_shape(Checks("DiskTables.forward"), state_->shapes, state_->options.features, bags);
}

DType DiskTables::output_dtype() const { return sum_type(state_->options.dtype); }

void DiskTables::prefetch(const Bags& bags) {
  const Checks check("DiskTables.prefetch");
  const auto first = state_->go_first(check);
  state_->prefetcher.announce(state_->checked(check, bags).batch);
}

void DiskTables::forward(const Bags& bags, const View& out) {
  const Checks check("DiskTables.forward");
  State& state = *state_;
  const auto first = state.go_first(check);
  State::Checked own = state.checked(check, bags);
  check.output({"out", out}, output_dtype(), output_shape(bags), {{"ids", bags.ids}});
  const State::Use use(state, check);
  // Batches of many sizes would fill the pool with blocks of each, past the bound on memory.
  constexpr std::int64_t kPooledBytes = 16 << 20;
  const std::int64_t size = bags.ids.size() + out.size();
  if (std::exchange(state.last_size, size) != size) Buffer::drain_pool(kPooledBytes);
  own.batch = state.prefetcher.start(std::move(own.batch));
  use->admit(check, own.batch, state.visit(own.batch.number, true));
  std::vector<std::int64_t> ids;
  pool_tables({check,
               {},
               State::caches(use),
               state.feature_groups,
               state.cached(own, bags, ids),
               {.mode = state.options.mode}},
              output_dtype(), out);
  state.last = std::move(own.batch);
  state.last_version = use->version();
}

void DiskTables::update(const ConstView& grad, const Bags& bags) {
  const Checks check("DiskTables.update");
  State& state = *state_;
  const auto first = state.go_first(check);
  State::Checked own = state.checked(check, bags);
  const State::Use use(state, check);
  const bool was_read = state.last.keys == own.batch.keys;
  if (was_read) own.batch.slots = std::exchange(state.last, {}).slots;
  const disk::Visit visit = state.visit(state.prefetcher.next_number(), !was_read);
  if (!was_read || use->version() != state.last_version) use->admit(check, own.batch, visit);
  std::vector<std::optional<Trainee>> trainees;
  trainees.reserve(state.group_count);
  for (std::size_t g = 0; g < state.group_count; ++g) {
    trainees.emplace_back(state.trainee(use, check, own.batch, g));
  }
  std::vector<std::int64_t> ids;
  const std::vector<BagTable> caches = State::caches(use);
  const BagUpdate batch{check,
                        caches,
                        trainees,
                        state.feature_groups,
                        state.cached(own, bags, ids),
                        {.mode = state.options.mode},
                        grad};
  update_tables(host_backend(), {&batch, 1}, {}, &use->now().step);
  for (std::size_t g = 0; g < state.group_count; ++g) {
    use->groups()[g].cache->mark_changed(own.batch.slots[g]);
  }
}

void detail::update_rows(DiskTables& tables, const Optimizer& optimizer, const ConstView& rows,
                         const ConstView& values, const std::optional<ConstView>& counts,
                         bool only_loads) {
  const Checks check("DiskTables.update");
  DiskTables::State& state = *tables.state_;
  const auto [height, width] = state.sizes[0];
  const Operand ids = check.ids_below(host_backend(), {"rows", rows}, height);
  const std::int64_t total = rows.size();
  check.shape({"values", values}, {total, width});
  check.floats({"values", values});
  const Operand addends(host_backend(), values, tables.output_dtype());
  check.finite(host_backend(), {"grad", addends.view()});
  if (counts) check.shape({"counts", *counts}, {total});

  const DiskTables::State::Use use(state, check);
  use->set_optimizer(check, optimizer);
  const std::int64_t most = std::max<std::int64_t>(use->groups()[0].cache->capacity(), 1);
  const InterruptCheck never(nullptr);
  if (only_loads && total > most) return use->flush();
  for (std::int64_t first = 0; first < total; first += most) {
    const auto some = [&, count = std::min(most, total - first)](const ConstView& all) {
      Shape shape = all.shape();
      shape[0] = count;
      return ConstView(all.data() + (first * all.strides()[0]), all.dtype(), shape, all.strides());
    };
    const Ids keys = ids.ids().subspan(first, std::min(most, total - first));
    KeyedBatch batch{{{keys.begin(), keys.end()}}};
    try {
      use->admit(check, batch, state.visit(state.prefetcher.next_number(), false));
      if (only_loads) return;
      const Trainee trainee = state.trainee(use, check, batch, 0);
      const SparseUpdate update{
          trainee,
          {batch.slots[0], some(addends.view()), trainee.state.weights.dim(0)},
          counts ? std::optional(some(*counts)) : std::nullopt,
          true};
      update_tables(host_backend(), {}, {&update, 1});
    } catch (...) {
      if (first > 0) use->abandon();
      throw;
    }
    use->groups()[0].cache->mark_changed(batch.slots[0]);
  }
  use->now().step += only_loads ? 0 : 1;
}

void DiskTables::read(std::int64_t table, const ConstView& ids, const View& out) const {
  const Checks check("DiskTables.read");
  const auto [rows, width] = state_->sizes[state_->table(check, table)];
  const Operand checked = check.ids_below(host_backend(), {"ids", ids}, rows);
  check.output({"out", out}, state_->options.dtype, ids.shape().append(width), {{"ids", ids}});
  const State::Use use(*state_, check);
  use->read(use->groups()[state_->groups[table]], state_->first_keys[table], checked.ids(),
            out.data());
}

std::vector<std::int64_t> DiskTables::changed_rows(std::int64_t table) {
  const Checks check("DiskTables.changed_rows");
  const Key first = state_->first_keys[state_->table(check, table)];
  const State::Use use(*state_, check);
  use->flush();
  const disk::RowLog& log = *use->groups()[state_->groups[table]].log;
  std::vector<std::int64_t> rows;
  rows.reserve(std::min(log.state().rows, state_->sizes[table].rows));
  log.for_each_key([&](Key key) {
    if (key - first >= static_cast<Key>(state_->sizes[table].rows)) return;
    rows.push_back(static_cast<std::int64_t>(key - first));
  });
  std::ranges::sort(rows);
  return rows;
}

void DiskTables::commit() { State::Use(*state_, Checks("DiskTables.commit"))->commit(); }

void DiskTables::close() {
  if (state_->process != getpid()) return;
  state_->is_closed = true;
  state_->prefetcher.stop();
  const Lock::Turn held(state_->lock);
  state_->store.reset();
}

bool DiskTables::is_closed() const { return state_->is_closed; }

const std::vector<TableSize>& DiskTables::sizes() const { return state_->sizes; }

std::vector<std::filesystem::path> detail::base_files(const DiskTables& tables) {
  return DiskTables::State::Use(*tables.state_, Checks("DiskTables"))->first_rows().files();
}

TablesOptions DiskTables::options() const {
  return State::Use(*state_, Checks("DiskTables"))->now().options;
}

std::int64_t DiskTables::step() const {
  return State::Use(*state_, Checks("DiskTables"))->now().step;
}

double DiskTables::lr() const { return options().optimizer.lr; }

void DiskTables::set_lr(double lr) {
  const Checks check("DiskTables");
  const State::Use use(*state_, check);
  Optimizer settings = use->now().options.optimizer;
  settings.lr = lr;
  use->set_optimizer(check, settings);
}

DiskStats DiskTables::stats() const { return State::Use(*state_, Checks("DiskTables"))->stats(); }

}  // namespace hotrow
