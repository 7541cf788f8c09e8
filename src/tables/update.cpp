#include "tables/update.h"

#include <list>
#include <ranges>

#include "ops/sparse_gradient.h"
#include "runtime/arena.h"
#include "runtime/lock.h"

namespace hotrow {
namespace {

int rule_named(const Checks& check, const std::string& name) {
  std::string names;
  for (int rule = 0; rule < Rules::kCount; ++rule) {
    const char* own = "";
    Rules::visit(rule, [&](auto policy) { own = policy.kName; });
    if (name == own) return rule;
    names += (rule == 0 ? "" : ", ") + std::string(own);
  }
  check.fail("the rule is '", name, "', but must be one of ", names);
}

void check_beta(const Checks& check, const char* name, double beta) {
  if (beta >= 0 && beta < 1) return;
  check.fail(name, " is ", beta, ", but must be at least 0 and below 1");
}

void read_own_settings(const Checks& check, std::span<const Setting> declared,
                       std::map<std::string, double> given, double* values) {
  for (const Setting& setting : declared) {
    if (setting.name == nullptr) break;
    const auto entry = given.extract(setting.name);
    const double value = *values++ = entry ? entry.mapped() : setting.preset;
    if (value >= 0 && value <= setting.most) continue;
    check.fail(setting.name, " is ", value, ", but must be from 0 to ", setting.most);
  }
  if (given.empty()) return;
  check.fail<TypeError>("'", given.begin()->first, "' is given, but the rule has no such setting");
}

IdleStep idle_step(const Update& update) {
  IdleStep idle;
  Rules::visit(update.rule, [&]<class Policy>(Policy) {
    if constexpr (Policy::kMovesIdleRows) idle = Policy::idle(step_as<double>(update.step));
  });
  return idle;
}

/// An update reads its inputs while it writes, so they must lie apart from all state.
void check_apart(const Checks& check, const TableState& table, const Argument& input) {
  check.writable({"the table", table.weights}, {input});
  check.writable({"the optimiser's state", table.moments}, {input});
  if (table.second_moments)
    check.writable({"the optimiser's state", *table.second_moments}, {input});
  check.writable({"the counter", table.counter}, {input});
  check.writable({"the counter", table.prev_iter}, {input});
}

}  // namespace

CheckedOptimizer::CheckedOptimizer(const Checks& check, Optimizer settings)
    : settings_(std::move(settings)), rule_(rule_named(check, settings_.rule)) {
  Rules::visit(rule_,
               [&](auto policy) { settings_.eps = settings_.eps.value_or(policy.kDefaultEps); });
  check.not_negative("lr", settings_.lr);
  check.not_negative("eps", settings_.eps.value_or(0));
  check.not_negative("weight_decay", settings_.weight_decay);
  check.not_negative("initial_accumulator_value", settings_.initial_accumulator_value);
  check_beta(check, "betas[0]", settings_.beta1);
  check_beta(check, "betas[1]", settings_.beta2);
  if (settings_.halflife) check.positive("halflife", *settings_.halflife);
  if (settings_.cowclip) {
    check.positive("cowclip.ratio", settings_.cowclip->ratio);
    check.not_negative("cowclip.floor", settings_.cowclip->floor);
  }
  step_ = {.lr = settings_.lr,
           .eps = settings_.eps.value_or(0),
           .decay = settings_.weight_decay,
           .forget1 = 1 - settings_.beta1,
           .forget2 = 1 - settings_.beta2};
  Rules::visit(rule_, [&](auto policy) {
    read_own_settings(check, policy.kSettings, settings_.own, step_.own);
  });
  if (moves_idle_rows() && step_.lr * step_.decay >= 1) {
    check.fail("lr * weight_decay is ", step_.lr * step_.decay, ", but must be below 1");
  }
}

bool CheckedOptimizer::moves_idle_rows() const {
  bool moves = false;
  Rules::visit(rule_, [&](auto policy) { moves = policy.kMovesIdleRows; });
  return moves;
}

std::unique_ptr<StaleRows> CheckedOptimizer::new_stale_rows() const {
  return moves_idle_rows() ? std::make_unique<StaleRows>(coasts()) : nullptr;
}

IdleStep CheckedOptimizer::idle(std::int64_t step) const {
  Update update{.rule = rule_, .step = step_, .beta1 = settings_.beta1, .beta2 = settings_.beta2};
  update.start_step(step);
  return idle_step(update);
}

MovingRows CheckedOptimizer::moving_rows(const Checks& check, const TableState& table) const {
  const Update own = update(check, table, 1, 0).update;
  const std::int64_t width = table.weights.dim(1);
  MovingRows rows{.weights = table.weights.data(),
                  .dtype = table.weights.dtype(),
                  .width = width,
                  .moment_pitch = own.moment_pitch(moment_width(width))};
  for (int m = 0; m < moment_width(1); ++m) rows.moments[m] = own.moments_from(m, width);
  return rows;
}

std::int64_t CheckedOptimizer::moment_width(std::int64_t width) const {
  std::int64_t moments = 0;
  Rules::visit(rule_,
               [&](auto policy) { moments = policy.kRowwise ? 1 : policy.kMoments * width; });
  return moments;
}

TableUpdate CheckedOptimizer::update(const Checks& check, const TableState& table,
                                     std::int64_t step, std::uint64_t seed) const {
  const Argument weights{"the table", table.weights};
  const std::int64_t rows = checked_table(check, table.weights).rows();
  const Shape counted{settings_.halflife ? rows : 0};
  check.writable(weights, {});
  const Argument moments{"the optimiser's state", table.moments};
  const Shape shape{rows, moment_width(table.weights.dim(1)) / (table.second_moments ? 2 : 1)};
  check.output(moments, DType::kFloat32, shape, {weights});
  if (table.second_moments) {
    check.output({moments.name, *table.second_moments}, DType::kFloat32, shape, {weights, moments});
  }
  check.output({"counter", table.counter}, DType::kFloat64, counted, {weights});
  check.output({"prev_iter", table.prev_iter}, DType::kInt64, counted, {weights});
  if (step < 1) check.fail("the step is ", step, ", but steps count from 1");

  Update update{
      .rule = rule_,
      .step = step_,
      .moments = table.moments.as<float>(),
      .second_moments = table.second_moments ? table.second_moments->as<float>() : nullptr,
      .seed = seed,
      .noise_keys = table.noise_keys,
      .beta1 = settings_.beta1,
      .beta2 = settings_.beta2};
  if (table.steps == nullptr) update.start_step(step);
  if (settings_.halflife) {
    update.halflife = *settings_.halflife;
    update.counts = table.counter.data();
    update.counts_stride = sizeof(double);
    update.counter = table.counter.as<double>();
    update.prev_iter = table.prev_iter.as<std::int64_t>();
  }
  if (table.stamped != nullptr) {
    update.stamps = table.stamped->stamps;
    update.stamp = table.stamped->gaps.now + 1;
  }
  if (settings_.cowclip) {
    update.clip_ratio = settings_.cowclip->ratio;
    update.clip_floor = settings_.cowclip->floor;
  }
  return {check.op(), table.weights.data(), table.weights.dtype(), rows, {}, update,
          0,          table.steps};
}

namespace {

/// The jobs of a step, and all that they point to.
class StepJobs {
 public:
  explicit StepJobs(const Backend& device) : device_(device) {}

  void add(const BagUpdate& own) {
    const std::size_t first = jobs_.size();
    for (const auto& trainee : own.trainees) {
      if (trainee) start(*trainee, {{"grad", own.grad}, {"ids", own.bags.ids}});
    }
    const BagBatch& batch = batches_.emplace_back(own.check, device_, own.tables, own.features,
                                                  own.bags, own.options, &own.grad);
    const Operand& grad = operands_.emplace_back(batch.gradient(own.grad));
    const double largest_addend = batch.check_finite(grad);
    const BagAddends& addends = addends_.emplace_back(batch.addends(grad));
    for (std::size_t t = 0, job = first; t < own.trainees.size(); ++t) {
      if (!own.trainees[t]) continue;
      jobs_[job].gradient = addends.tables[t];
      jobs_[job++].largest_addend = largest_addend;
    }
  }

  void add(const SparseUpdate& own) {
    const Checks& check = own.trainee.check;
    TableUpdate& job = start(own.trainee, {{"rows", own.grad.rows}, {"values", own.grad.values}});
    const SparseGradient& gradient =
        gradients_.emplace_back(check, device_, own.trainee.state.weights, own.grad);
    job.gradient = gradient.addends();
    if (StaleRows* stale = own.trainee.state.stale) stale->catch_up(job.gradient.ids);
    if (const StampedRows* stamped = own.trainee.state.stamped) {
      device_.catch_up_ids(*stamped, job.gradient.ids);
    }
    job.gradient.skip = check.padding(own.padding_idx, job.height);
    job.gradient.is_distinct = own.is_distinct;
    job.largest_addend = gradient.largest();
    if (!own.counts) return;
    check.dtype({"counts", *own.counts}, DType::kFloat64);
    check.shape({"counts", *own.counts}, own.grad.rows.shape());
    job.gradient.addends.times = operands_.emplace_back(device_, *own.counts).view().as<double>();
  }

  void run(std::int64_t* steps_taken) const {
    std::optional<Writing> whole;  // A GPU's scratch may need Python's lock, and survives no fork
    if (device_.is_host()) whole.emplace();
    for (const auto& [number, stale] : stale_) stale->reserve_step();
    device_.update_rows(jobs_);
    if (steps_taken != nullptr) ++*steps_taken;
    for (const auto& [number, stale] : stale_) {
      const TableUpdate& job = jobs_[number];
      stale->count_step(idle_step(job.update), job.update.seed, job.gradient.ids,
                        job.gradient.skip);
    }
  }

 private:
  TableUpdate& start(const Trainee& trainee, std::initializer_list<Argument> inputs) {
    const auto& [check, state, optimizer, clock] = trainee;
    jobs_.push_back(optimizer->update(check, state, clock.step, clock.seed));
    if (optimizer->moves_idle_rows() && state.stamped == nullptr) {
      if (state.stale == nullptr || state.stale->arrays().weights != state.weights.data()) {
        check.fail("the rule '", optimizer->settings().rule,
                   "' moves every row, so needs a record of this table's stale ones");
      }
      stale_.emplace_back(jobs_.size() - 1, state.stale);
    }
    for (const Argument& input : inputs) check_apart(check, state, input);
    return jobs_.back();
  }

  const Backend& device_;
  std::vector<TableUpdate> jobs_;
  std::vector<std::pair<std::size_t, StaleRows*>> stale_;  // With the numbers of their jobs
  Arena arena_;
  std::pmr::list<BagBatch> batches_{arena_.get()};
  std::pmr::list<BagAddends> addends_{arena_.get()};
  std::pmr::list<SparseGradient> gradients_{arena_.get()};
  std::pmr::list<Operand> operands_{arena_.get()};
};

ScratchNeeds needs_of(const SparseUpdate& own) {
  const DType sums = sum_type(own.trainee.state.weights.dtype());
  ScratchNeeds needs = needs_of_sum(own.grad.rows, own.grad.values, sums);
  if (own.is_distinct) needs.row_bytes = 0;
  if (own.counts) needs.bytes += Operand::bytes_for(*own.counts, DType::kFloat64);
  return needs;
}

}  // namespace

void update_tables(const Backend& device, std::span<const BagUpdate> batches,
                   std::span<const SparseUpdate> sparse, std::int64_t* steps_taken) {
  // A batch announces its own scratch, which is too late for all but the first.
  for (const BagUpdate& own : batches | std::views::drop(1)) {
    device.expect(needs_of_bags(own.tables, own.features, own.bags, own.options, &own.grad));
  }
  for (const SparseUpdate& own : sparse) device.expect(needs_of(own));
  StepJobs jobs(device);
  for (const BagUpdate& own : batches) jobs.add(own);
  for (const SparseUpdate& own : sparse) jobs.add(own);
  jobs.run(steps_taken);
}

}  // namespace hotrow
