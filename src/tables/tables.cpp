#include "hotrow/tables.h"

#include "common/hash.h"
#include "hotrow/cuda.h"
#include "ops/gpu_history.h"
#include "tables/caller_tables.h"
#include "tables/options.h"
#include "tables/row_array.h"
#include "tables/update.h"
#include "tables/vocabulary/core.h"

namespace hotrow {
namespace {

struct Table {
  RowArray weights;
  RowArray moments;
  RowArray counter{DType::kFloat64, {}};
  RowArray prev_iter{DType::kInt64, {}};
  bool is_following = false;
  // Under a rule that moves idle rows: the first on the host, and the others on a GPU.
  std::unique_ptr<StaleRows> stale = nullptr;
  std::optional<RowArray> stamps = {};
  StampedRows stamped = {};

  [[nodiscard]] std::int64_t rows() const { return weights.view().dim(0); }

  [[nodiscard]] TableState state(std::int64_t* steps = nullptr) const {
    TableState own{weights.view(), moments.view(), counter.view(), prev_iter.view(), steps};
    own.stale = stale.get();
    own.stamped = stamps ? &stamped : nullptr;
    return own;
  }
};

std::string device_name(const Context& context) {
  return context.device == Device::kCpu ? "cpu" : "cuda:" + std::to_string(context.device_index);
}

}  // namespace

struct Tables::State final : detail::Follower {
  State(const Checks& check, const TablesOptions& given)
      : options(given), optimizer(check, given.optimizer) {}

  TablesOptions options;
  CheckedOptimizer optimizer;
  std::vector<Table> tables;
  Context place;
  std::int64_t step = 0;
  Memory gpu_steps;                       // On a GPU it stands in for `step`, once for each table
  std::optional<GpuHistory> gpu_history;  // It takes the place of those, if idle rows move
  // From `reserve` to `start_rows`: the device, and on a GPU the room for a list of rows.
  std::unique_ptr<const Backend> device;
  Memory listed;

  void check_place(const Checks& check, const Context& context) const {
    if (context.device == Device::kCpu && place.device == Device::kCpu) return;
    if (device_name(context) == device_name(place)) return;
    check.fail("the batch is on ", device_name(context), ", but the tables are on ",
               device_name(place));
  }

  /// For calls that come without a stream.
  [[nodiscard]] std::unique_ptr<const Backend> idle_device() const {
    auto idle = backend_for(place);
    idle->wait();
    return idle;
  }

  [[nodiscard]] std::int64_t current_step() const {
    std::int64_t current = step;
    if (gpu_steps) idle_device()->transfer(&current, gpu_steps.get(), sizeof(current));
    return current;
  }

  void write_steps(const Backend& gpu, const Memory& steps, std::int64_t value) const {
    const std::vector<std::int64_t> each(tables.size(), value);
    gpu.transfer(steps.get(), each.data(), std::ssize(each) * 8);
  }

  [[nodiscard]] std::size_t number(const Checks& check, std::int64_t table) const {
    if (table >= 0 && table < std::ssize(tables)) return table;
    check.fail<IndexError>("table is ", table, ", but there are ", tables.size(), " tables");
  }

  [[nodiscard]] SharedView share(std::int64_t table, RowArray Table::* part) const {
    const Lock::Read held(lock);
    const Table& own = tables[number(Checks("Tables"), table)];
    if (part == &Table::weights || part == &Table::moments) catch_up_all(own);
    return (own.*part).share();
  }

  void catch_up_all(const Table& table) const {
    if (table.stale) table.stale->catch_up_all();
    if (!table.stamps) return;
    const auto gpu = idle_device();
    gpu->catch_up({&table.stamped, 1}, nullptr);
    gpu->wait();
  }

  /// After a step on a GPU, under a rule that moves idle rows.
  void count_step(const Backend& gpu, GpuHistory& history) {
    std::vector<StampedRows*> followers;
    for (std::size_t t = 0; t < tables.size(); ++t) {
      tables[t].stamped.rows.seed = catch_up_seed(mix64(mix64(options.seed, t), step));
      followers.push_back(&tables[t].stamped);
    }
    history.count_step(gpu, optimizer.idle(step), followers);
  }

  [[nodiscard]] std::vector<BagTable> readable() const {
    std::vector<BagTable> all;
    all.reserve(tables.size());
    for (const Table& table : tables) {
      all.push_back({.view = table.weights.view(),
                     .stale = table.stale.get(),
                     .stamped = table.stamps ? &table.stamped : nullptr});
    }
    return all;
  }

  /// The arrays that have a row for each of the table's.
  template <class Visit>
  void for_each_array(Table& table, const Visit& visit) const {
    visit(table.weights);
    visit(table.moments);
    if (table.stamps) visit(*table.stamps);
    if (!optimizer.settings().halflife) return;
    visit(table.counter);
    visit(table.prev_iter);
  }

  void tell_stale_rows(Table& table) const {
    if (!optimizer.moves_idle_rows()) return;
    MovingRows rows = optimizer.moving_rows(Checks("Tables"), table.state());
    if (!table.stamps) return table.stale->follow(rows, table.rows());
    rows.seed = table.stamped.rows.seed;
    table.stamped = {rows, table.rows(), table.stamps->view().as<std::int32_t>(),
                     table.stamped.gaps};
  }

  void reserve(std::size_t number, std::int64_t rows, std::int64_t most_recycled) override {
    Table& table = tables[number];
    device = idle_device();
    if (!device->is_host()) listed = device->allocate_lasting(most_recycled * 8);
    if (table.stale) table.stale->reserve(rows);
    for_each_array(table, [&](RowArray& array) {
      array.reserve(*device, rows);
      tell_stale_rows(table);  // The array may have moved, and the next may fail
    });
  }

  void follow(std::size_t number, const KeyMap& keys, Ids recycled) override {
    change_rows(number, keys.rows(), recycled);
  }

  /// After `reserve`: adds rows up to `rows`, and starts the distinct `recycled` ones afresh.
  void change_rows(std::size_t number, std::int64_t rows, Ids recycled) {
    Table& table = tables[number];
    if (const std::int64_t before = table.rows(); rows > before) {
      for_each_array(table, [&](RowArray& array) { array.set_rows(rows); });
      tell_stale_rows(table);
      start_rows(number, nullptr, before, rows - before);
    }
    if (recycled.empty()) return;
    if (table.stale) table.stale->restart(recycled);
    const std::int64_t* ids = recycled.data();
    if (!device->is_host()) {
      device->transfer(listed.get(), ids, std::ssize(recycled) * 8);
      ids = reinterpret_cast<const std::int64_t*>(listed.get());
    }
    start_rows(number, ids, 0, std::ssize(recycled));
  }

  /// `ids` names the rows or, if it is null, they are `first`, `first + 1`, ...
  void start_rows(std::size_t number, const std::int64_t* ids, std::int64_t first,
                  std::int64_t count) const {
    const Table& table = tables[number];
    const View weights = table.weights.view();
    FreshRows fresh = fresh_rows(options, static_cast<std::int64_t>(number), weights.dim(1));
    fresh.weights = weights.data();
    fresh.moments = table.moments.view().as<float>();
    fresh.moment_width = table.moments.view().dim(1);
    fresh.counter = optimizer.settings().halflife ? table.counter.view().as<double>() : nullptr;
    fresh.prev_iter = table.prev_iter.view().as<std::int64_t>();
    fresh.stamps = table.stamped.stamps;
    fresh.stamp = table.stamped.gaps.now;
    device->start_rows(fresh, ids, first, count);
    device->wait();
  }
};

Tables::Tables(const std::vector<TableSize>& sizes, const TablesOptions& options) {
  const Checks check("Tables");
  state_ = std::make_shared<State>(check, options);
  state_->options = checked_options(check, sizes, options);
  for (const auto& [rows, width] : sizes) {
    state_->tables.push_back(
        {{options.dtype, {width}}, {DType::kFloat32, {state_->optimizer.moment_width(width)}}});
    Table& table = state_->tables.back();
    table.stale = state_->optimizer.new_stale_rows();
  }
  for (std::size_t t = 0; t < sizes.size(); ++t) {
    state_->reserve(t, sizes[t].rows, 0);
    state_->change_rows(t, sizes[t].rows, {});
  }
}

Tables::Tables(Tables&&) noexcept = default;
Tables& Tables::operator=(Tables&&) noexcept = default;
Tables::~Tables() = default;

Shape Tables::output_shape(const Bags& bags) const {
  const Lock::Read held(state_->lock);
  return pooled_shape(Checks("Tables.forward"), state_->readable(), state_->options.features, bags);
}

DType Tables::output_dtype() const { return sum_type(state_->options.dtype); }

void Tables::forward(const Context& context, const Bags& bags, const View& out) const {
  const Lock::Read held(state_->lock);
  const Checks check("Tables.forward");
  state_->check_place(check, context);
  pool_tables({check,
               context,
               state_->readable(),
               state_->options.features,
               bags,
               {.mode = state_->options.mode}},
              output_dtype(), out);
}

void Tables::update(const Context& context, const ConstView& grad, const Bags& bags) {
  const Lock::Write held(state_->lock);
  const Checks check("Tables.update");
  state_->check_place(check, context);
  auto* steps = reinterpret_cast<std::int64_t*>(state_->gpu_steps.get());
  std::vector<std::optional<Trainee>> trainees;
  trainees.reserve(state_->tables.size());
  for (const Table& t : state_->tables) {
    const std::size_t number = trainees.size();
    const TableState own = t.state(steps == nullptr ? nullptr : steps + number);
    const Clock clock{state_->step + 1, mix64(state_->options.seed, number)};
    trainees.emplace_back(Trainee{check, own, &state_->optimizer, clock});
  }
  const std::vector<BagTable> tables = state_->readable();
  const BagUpdate batch{
      check, tables, trainees, state_->options.features, bags, {.mode = state_->options.mode},
      grad};
  const auto device = backend_for(context);
  std::optional<GpuHistory>& history = state_->gpu_history;
  if (history) history->reserve_step(*device);
  update_tables(*device, {&batch, 1}, {}, &state_->step);
  if (history) state_->count_step(*device, *history);
}

void Tables::move_to(const Context& context) {
  const Lock::Write held(state_->lock);
  if (device_name(context) == device_name(state_->place)) return;
  check_cuda_devices();
  const bool to_gpu = context.device == Device::kCuda;
  const bool has_history = to_gpu && state_->optimizer.moves_idle_rows();
  const auto gpu = backend_for(to_gpu ? context : state_->place);
  const std::int64_t step = state_->current_step();
  const auto copy = [&](const RowArray& array) { return array.copied_to(context.device, *gpu); };
  std::vector<Table> moved;
  moved.reserve(state_->tables.size());
  for (const Table& t : state_->tables) {
    state_->catch_up_all(t);
    moved.push_back(
        {copy(t.weights), copy(t.moments), copy(t.counter), copy(t.prev_iter), t.is_following});
    if (has_history) moved.back().stamps = RowArray::zeros_on(*gpu, DType::kInt32, t.rows());
    if (!to_gpu) moved.back().stale = state_->optimizer.new_stale_rows();
    state_->tell_stale_rows(moved.back());
  }
  std::optional<GpuHistory> history;
  if (has_history)
    history.emplace(gpu->allocate_lasting(GpuHistory::bytes()), state_->optimizer.coasts());
  Memory steps = to_gpu && !has_history ? gpu->allocate_lasting(size() * 8) : nullptr;
  if (steps) state_->write_steps(*gpu, steps, step);

  const Writing whole;
  std::ranges::move(moved, state_->tables.begin());
  state_->place = {context.device, to_gpu ? context.device_index : 0};
  state_->step = step;
  state_->gpu_steps = std::move(steps);
  state_->gpu_history = std::move(history);
}

Context detail::place_of(const Tables& tables) {
  const Lock::Read held(tables.state_->lock);
  return tables.state_->place;
}

detail::Follower& detail::follower_of(const Tables& tables) { return *tables.state_; }

void Tables::follow(std::int64_t table, Vocabulary& vocabulary) {
  detail::VocabularyCore& core = detail::core_of(vocabulary);
  const Lock::Turn vocabularys(core.lock);
  const Lock::Turn own(state_->lock);
  const Checks check("Tables.follow");
  const std::size_t number = state_->number(check, table);
  Table& follower = state_->tables[number];
  if (follower.is_following) check.fail("table ", table, " already follows a vocabulary");
  if (follower.rows() > core.keys.rows()) {
    check.fail("the table has ", follower.rows(), " rows, but the vocabulary only ",
               core.keys.rows());
  }
  core.add_follower(state_, number);
  follower.is_following = true;
}

void Tables::grow(std::int64_t table, std::int64_t rows) {
  const Lock::Write held(state_->lock);
  const Checks check("Tables.grow");
  const std::size_t number = state_->number(check, table);
  const std::int64_t before = state_->tables[number].rows();
  if (rows < before) check.fail("rows is ", rows, ", but the table already has ", before);
  if (rows == before) return;
  if (state_->tables[number].is_following) {
    check.fail("table ", table, " follows a vocabulary, so grows only with that");
  }
  const Writing whole;
  state_->reserve(number, rows, 0);
  state_->change_rows(number, rows, {});
}

void Tables::reset_rows(std::int64_t table, const ConstView& rows) {
  const Lock::Write held(state_->lock);
  const Checks check("Tables.reset_rows");
  const std::size_t number = state_->number(check, table);
  const Operand ids =
      check.ids_below(host_backend(), {"rows", rows}, state_->tables[number].rows());
  // Each row once, so that no two threads write the same one.
  std::vector<std::int64_t> distinct(ids.ids().begin(), ids.ids().end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (distinct.empty()) return;
  const Writing whole;
  state_->reserve(number, 0, std::ssize(distinct));
  state_->change_rows(number, 0, distinct);
}

std::int64_t Tables::size() const { return std::ssize(state_->tables); }

SharedView Tables::weights(std::int64_t table) const {
  return state_->share(table, &Table::weights);
}
SharedView Tables::moments(std::int64_t table) const {
  return state_->share(table, &Table::moments);
}
SharedView Tables::counter(std::int64_t table) const {
  return state_->share(table, &Table::counter);
}
SharedView Tables::prev_iter(std::int64_t table) const {
  return state_->share(table, &Table::prev_iter);
}

std::int64_t Tables::step() const {
  const Lock::Read held(state_->lock);
  return state_->current_step();
}

void Tables::set_step(std::int64_t step) {
  Checks("Tables").step("step", step);
  const Lock::Write held(state_->lock);
  if (state_->gpu_steps) state_->write_steps(*state_->idle_device(), state_->gpu_steps, step);
  state_->step = step;
}

double Tables::lr() const {
  const Lock::Read held(state_->lock);
  return state_->optimizer.settings().lr;
}

void Tables::set_lr(double lr) {
  const Lock::Write held(state_->lock);
  Optimizer settings = state_->optimizer.settings();
  settings.lr = lr;
  CheckedOptimizer changed(Checks("Tables"), settings);
  const Writing whole;
  state_->optimizer = std::move(changed);
}

}  // namespace hotrow
