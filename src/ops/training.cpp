#include "ops/training.h"

#include <deque>

#include "common/hash.h"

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

/// An update reads its inputs while it writes, so they must lie apart from all state.
void check_apart(const Checks& check, const TableState& table, const Argument& input) {
  check.writable({"the table", table.weights}, {input});
  check.writable({"the optimiser's state", table.moments}, {input});
  check.writable({"the counter", table.counter}, {input});
  check.writable({"the counter", table.prev_iter}, {input});
}

Operand checked_rows(const Checks& check, const Backend& device, const View& table,
                     const SparseRows& grad) {
  if (grad.height != table.dim(0)) {
    check.fail("the gradient's height is ", grad.height, ", but the table has ", table.dim(0),
               " rows");
  }
  check.floats({"values", grad.values});
  Operand rows = check.sparse_rows(device, grad);
  check.shape({"values", grad.values}, {grad.rows.dim(0), table.dim(1)});
  return rows;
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
  check.output({"the optimiser's state", table.moments}, DType::kFloat32,
               {rows, moment_width(table.weights.dim(1))}, {weights});
  check.output({"counter", table.counter}, DType::kFloat64, counted, {weights});
  check.output({"prev_iter", table.prev_iter}, DType::kInt64, counted, {weights});
  if (step < 1) check.fail("the step is ", step, ", but steps count from 1");

  Update update{.rule = rule_,
                .step = {.lr = settings_.lr,
                         .eps = settings_.eps.value_or(0),
                         .decay = settings_.weight_decay,
                         .forget1 = 1 - settings_.beta1,
                         .forget2 = 1 - settings_.beta2},
                .moments = table.moments.as<float>(),
                .seed = seed,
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
  if (settings_.cowclip) {
    update.clip_ratio = settings_.cowclip->ratio;
    update.clip_floor = settings_.cowclip->floor;
  }
  return {check.op(), table.weights.data(), table.weights.dtype(), rows, {}, update,
          0,          table.steps};
}

void update_tables(const Checks& check, const Backend& device, std::span<const TableState> tables,
                   Ids features, const ConstView& grad, const Bags& bags, const BagOptions& options,
                   const CheckedOptimizer& optimizer, Clock clock) {
  std::vector<BagTable> read;
  std::vector<TableUpdate> updates;
  for (const TableState& table : tables) {
    updates.push_back(optimizer.update(check, table, clock.step, mix64(clock.seed, read.size())));
    read.push_back({table.weights});
    check_apart(check, table, {"grad", grad});
    check_apart(check, table, {"ids", bags.ids});
  }
  const BagBatch batch(check, device, read, features, bags, options, &grad);
  const Operand pooled = batch.gradient(grad);
  const double largest_term = batch.check_finite(pooled);
  const BagTerms terms = batch.terms(pooled);
  for (std::size_t t = 0; t < tables.size(); ++t) {
    updates[t].gradient = terms.tables[t];
    updates[t].largest_term = largest_term;
  }
  device.update_rows(updates);
}

SparseGradient::SparseGradient(const Checks& check, const Backend& device, const View& table,
                               const SparseRows& grad)
    : rows_(checked_rows(check, device, table, grad)),
      values_(device, grad.values, sum_type(table.dtype())),
      largest_(check.finite(device, {"values", values_.view()})) {}

void update_formed(const Backend& device, std::span<const FormedUpdate> updates) {
  std::deque<SparseGradient> gradients;
  std::deque<Operand> times;
  std::vector<TableUpdate> jobs;
  for (const FormedUpdate& each : updates) {
    const DType sums = sum_type(each.table.weights.dtype());
    ScratchNeeds needs = needs_of_sum(each.grad.rows, each.grad.values, sums);
    if (each.is_distinct) needs.row_bytes = 0;
    if (each.counts) needs.bytes += Operand::bytes_for(*each.counts, DType::kFloat64);
    device.expect(needs);
  }
  for (const auto& [check, table, grad, counts, is_distinct, optimizer, clock] : updates) {
    TableUpdate& job =
        jobs.emplace_back(optimizer->update(check, table, clock.step, mix64(clock.seed, 0)));
    check_apart(check, table, {"rows", grad.rows});
    check_apart(check, table, {"values", grad.values});
    job.gradient = gradients.emplace_back(check, device, table.weights, grad).terms();
    job.gradient.is_distinct = is_distinct;
    job.largest_term = gradients.back().largest();
    if (counts) {
      check.dtype({"counts", *counts}, DType::kFloat64);
      check.shape({"counts", *counts}, grad.rows.shape());
      job.gradient.terms.times = times.emplace_back(device, *counts).view().as<double>();
    }
  }
  device.update_rows(jobs);
}

}  // namespace hotrow
