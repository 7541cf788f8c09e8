#include "hotrow/tables.h"

#include <cmath>

#include <mutex>
#include <numeric>
#include <shared_mutex>

#include "common/hash.h"
#include "hotrow/cuda.h"
#include "ops/row_array.h"
#include "ops/training.h"

namespace hotrow {
namespace {

struct Table {
  RowArray weights;
  RowArray moments;
  RowArray counter{DType::kFloat64, {}};
  RowArray prev_iter{DType::kInt64, {}};
  std::unique_ptr<StaleRows> stale = nullptr;

  [[nodiscard]] TableState state(std::int64_t* steps = nullptr) const {
    return {weights.view(), moments.view(), counter.view(), prev_iter.view(), steps, stale.get()};
  }
};

std::string device_name(const Context& context) {
  return context.device == Device::kCpu ? "cpu" : "cuda:" + std::to_string(context.device_index);
}

}  // namespace

struct Tables::State {
  State(const Checks& check, const TablesOptions& given)
      : options(given), optimizer(check, given.optimizer) {}

  TablesOptions options;
  CheckedOptimizer optimizer;
  std::vector<Table> tables;
  Context place;
  std::int64_t step = 0;
  Memory gpu_steps;  // On a GPU it stands in for `step`, once for each table
  mutable std::shared_mutex mutex;

  void check_place(const Checks& check, const Context& context) const {
    if (context.device == Device::kCpu && place.device == Device::kCpu) return;
    if (device_name(context) == device_name(place)) return;
    check.fail("the batch is on ", device_name(context), ", but the tables are on ",
               device_name(place));
  }

  /// For calls that come without a stream.
  [[nodiscard]] std::unique_ptr<const Backend> idle_device() const {
    auto device = backend_for(place);
    device->wait();
    return device;
  }

  [[nodiscard]] std::int64_t current_step() const {
    std::int64_t current = step;
    if (gpu_steps) idle_device()->transfer(&current, gpu_steps.get(), sizeof(current));
    return current;
  }

  void write_steps(const Backend& device, const Memory& steps, std::int64_t value) const {
    const std::vector<std::int64_t> each(tables.size(), value);
    device.transfer(steps.get(), each.data(), std::ssize(each) * 8);
  }

  [[nodiscard]] std::size_t number(const Checks& check, std::int64_t table) const {
    if (table >= 0 && table < std::ssize(tables)) return table;
    check.fail<IndexError>("table is ", table, ", but there are ", tables.size(), " tables");
  }

  [[nodiscard]] SharedView share(std::int64_t table, RowArray Table::* part) const {
    const std::shared_lock lock(mutex);
    const Table& own = tables[number(Checks("Tables"), table)];
    if (own.stale && (part == &Table::weights || part == &Table::moments))
      own.stale->catch_up_all();
    return (own.*part).share();
  }

  [[nodiscard]] std::vector<BagTable> readable() const {
    std::vector<BagTable> all;
    all.reserve(tables.size());
    for (const Table& table : tables)
      all.push_back({.view = table.weights.view(), .stale = table.stale.get()});
    return all;
  }

  /// `ids` names the rows or, if it is null, they are `first`, `first + 1`, ...
  void start_rows(const Backend& device, std::size_t number, const std::int64_t* ids,
                  std::int64_t first, std::int64_t count) const {
    const Table& table = tables[number];
    const View weights = table.weights.view();
    const bool counted = optimizer.settings().halflife.has_value();
    const double scale = options.init_scale.value_or(1 / std::sqrt(weights.dim(1)));
    device.start_rows({.weights = weights.data(),
                       .dtype = weights.dtype(),
                       .width = weights.dim(1),
                       .scale = static_cast<float>(scale),
                       .seed = mix64(~options.seed, number),
                       .moments = table.moments.view().as<float>(),
                       .moment_width = table.moments.view().dim(1),
                       .moment = static_cast<float>(optimizer.settings().initial_accumulator_value),
                       .counter = counted ? table.counter.view().as<double>() : nullptr,
                       .prev_iter = table.prev_iter.view().as<std::int64_t>()},
                      ids, first, count);
    device.wait();
  }
};

Tables::Tables(const std::vector<TableSize>& sizes, const TablesOptions& options) {
  const Checks check("Tables");
  state_ = std::make_unique<State>(check, options);
  if (sizes.empty()) check.fail("sizes is empty, but must list at least one table");
  check.floats({"dtype", ConstView(nullptr, options.dtype, {0})});
  const double scale = options.init_scale.value_or(0);
  check.not_negative("init_scale", scale);
  if (options.dtype == DType::kFloat16 && scale > 65504) {
    check.fail("init_scale is ", scale, ", but float16 holds values up to 65504");
  }
  std::vector<std::int64_t>& features = state_->options.features;
  if (features.empty()) {
    features.resize(sizes.size());
    std::iota(features.begin(), features.end(), 0);
  }
  check.features(features, std::ssize(sizes));
  for (const auto& [rows, width] : sizes) {
    if (rows < 0 || width < 1 || width > std::numeric_limits<std::int32_t>::max()) {
      check.fail("sizes[", state_->tables.size(), "] is (", rows, ", ", width,
                 "), but rows must not be negative, and a width must be from 1 to 2^31 - 1");
    }
    // Eight bytes a weight cover the widest type, and the most moments.
    if (rows > std::numeric_limits<std::int64_t>::max() / 8 / width) {
      check.fail("sizes[", state_->tables.size(), "] is (", rows, ", ", width,
                 "), but a table's size in bytes must fit int64");
    }
    state_->tables.push_back(
        {{options.dtype, {width}}, {DType::kFloat32, {state_->optimizer.moment_width(width)}}});
    Table& table = state_->tables.back();
    table.stale = state_->optimizer.new_stale_rows();
    if (table.stale) table.stale->follow(state_->optimizer.moving_rows(check, table.state()), 0);
  }
  for (std::int64_t t = 0; t < size(); ++t) grow(t, sizes[t].rows);
}

Tables::Tables(Tables&&) noexcept = default;
Tables& Tables::operator=(Tables&&) noexcept = default;
Tables::~Tables() = default;

Shape Tables::output_shape(const Bags& bags) const {
  const std::shared_lock lock(state_->mutex);
  return pooled_shape(Checks("Tables.forward"), state_->readable(), state_->options.features, bags);
}

DType Tables::output_dtype() const { return sum_type(state_->options.dtype); }

void Tables::forward(const Context& context, const Bags& bags, const View& out) const {
  const std::shared_lock lock(state_->mutex);
  const Checks check("Tables.forward");
  state_->check_place(check, context);
  const auto device = start_forward(context);
  const std::vector<BagTable> tables = state_->readable();
  const BagBatch batch(check, *device, tables, state_->options.features, bags,
                       {.mode = state_->options.mode});
  batch.check_output({"out", out}, output_dtype(), batch.shape());
  batch.pool(out);
}

void Tables::update(const Context& context, const ConstView& grad, const Bags& bags) {
  const std::scoped_lock lock(state_->mutex);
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
  update_tables(*backend_for(context), {&batch, 1});
  ++state_->step;
}

void Tables::move_to(const Context& context) {
  const std::scoped_lock lock(state_->mutex);
  if (device_name(context) == device_name(state_->place)) return;
  if (state_->optimizer.moves_idle_rows()) {
    Checks("Tables.to")
        .fail("the rule is '", state_->optimizer.settings().rule, "', which runs on the CPU only");
  }
  check_cuda_devices();
  const bool to_gpu = context.device == Device::kCuda;
  const auto gpu = backend_for(to_gpu ? context : state_->place);
  const std::int64_t step = state_->current_step();
  const auto copy = [&](const RowArray& array) { return array.copied_to(context.device, *gpu); };
  std::vector<Table> moved;
  moved.reserve(state_->tables.size());
  for (const Table& t : state_->tables) {
    moved.push_back({copy(t.weights), copy(t.moments), copy(t.counter), copy(t.prev_iter)});
  }
  Memory steps = to_gpu ? gpu->allocate_lasting(size() * 8) : nullptr;
  if (to_gpu) state_->write_steps(*gpu, steps, step);

  std::ranges::move(moved, state_->tables.begin());
  state_->place = {context.device, to_gpu ? context.device_index : 0};
  state_->step = step;
  state_->gpu_steps = std::move(steps);
}

Context detail::place_of(const Tables& tables) {
  const std::shared_lock lock(tables.state_->mutex);
  return tables.state_->place;
}

void Tables::grow(std::int64_t table, std::int64_t rows) {
  const std::scoped_lock lock(state_->mutex);
  const Checks check("Tables.grow");
  const std::size_t number = state_->number(check, table);
  Table& own = state_->tables[number];
  const std::int64_t before = own.weights.view().dim(0);
  if (rows < before) check.fail("rows is ", rows, ", but the table already has ", before);
  if (rows == before) return;
  const auto device = state_->idle_device();
  std::vector<RowArray*> arrays{&own.weights, &own.moments};
  if (state_->optimizer.settings().halflife)
    arrays.insert(arrays.end(), {&own.counter, &own.prev_iter});
  const auto follow = [&](std::int64_t height) {
    if (own.stale) own.stale->follow(state_->optimizer.moving_rows(check, own.state()), height);
  };
  if (own.stale) own.stale->reserve(rows);
  for (RowArray* array : arrays) {
    array->reserve(*device, rows);
    follow(before);  // The array may have moved, and the next may fail
  }
  for (RowArray* array : arrays) array->set_rows(rows);
  follow(rows);
  state_->start_rows(*device, number, nullptr, before, rows - before);
}

void Tables::reset_rows(std::int64_t table, const ConstView& rows) {
  const std::scoped_lock lock(state_->mutex);
  const Checks check("Tables.reset_rows");
  const std::size_t number = state_->number(check, table);
  const Operand ids =
      check.ids_below(host_backend(), {"rows", rows}, state_->tables[number].weights.view().dim(0));
  // Each row once, so that no two threads write the same one.
  std::vector<std::int64_t> distinct(ids.ids().begin(), ids.ids().end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  if (distinct.empty()) return;
  if (const auto& stale = state_->tables[number].stale) stale->catch_up(distinct);
  const auto device = state_->idle_device();
  const Temporary listed(*device, DType::kInt64, {std::ssize(distinct)});
  device->transfer(listed.view().data(), distinct.data(), std::ssize(distinct) * 8);
  state_->start_rows(*device, number, listed.view().as<std::int64_t>(), 0, std::ssize(distinct));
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
  const std::shared_lock lock(state_->mutex);
  return state_->current_step();
}

void Tables::set_step(std::int64_t step) {
  Checks("Tables").step("step", step);
  const std::scoped_lock lock(state_->mutex);
  if (state_->gpu_steps) state_->write_steps(*state_->idle_device(), state_->gpu_steps, step);
  state_->step = step;
}

void Tables::set_lr(double lr) {
  const std::scoped_lock lock(state_->mutex);
  Optimizer settings = state_->optimizer.settings();
  settings.lr = lr;
  state_->optimizer = CheckedOptimizer(Checks("Tables"), settings);
}

}  // namespace hotrow
