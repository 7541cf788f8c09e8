#include "ops/ngram.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "ops/checks.h"
#include "ops/position_table.h"

namespace hotrow {

struct detail::NGramPlan {
  std::vector<std::int64_t> columns;
  std::vector<PositionTable> tables;
  std::vector<std::int64_t> weights;
  std::int64_t size = 1;

  static NGramEncoder encoder_of(std::shared_ptr<const NGramPlan> plan) {
    NGramEncoder encoder;
    encoder.plan_ = std::move(plan);
    return encoder;
  }

  /// Table `k`, for the context's device. A GPU keeps a copy of a large one.
  [[nodiscard]] Positions positions(const Context& context, const Backend& device,
                                    std::size_t k) const {
    const auto bytes = tables[k].bytes();
    if (context.device == Device::kCpu || bytes.size() <= kStagedBytes) {
      return tables[k].positions(device.stage(bytes));
    }
    const std::scoped_lock lock(mutex_);
    Memory& kept = copies_[{context.device_index, k}];
    if (kept == nullptr) {
      Memory copy = device.allocate_lasting(std::ssize(bytes));
      device.transfer(copy.get(), bytes.data(), std::ssize(bytes));
      kept = std::move(copy);
    }
    return tables[k].positions(kept.get());
  }

 private:
  static constexpr std::size_t kStagedBytes = 32 << 10;

  mutable std::mutex mutex_;
  mutable std::map<std::pair<int, std::size_t>, Memory> copies_;
};

namespace {

// All but the tables.
std::shared_ptr<detail::NGramPlan> make_plan(const std::vector<std::int64_t>& columns,
                                             const std::vector<std::int64_t>& sizes) {
  const Checks check("ngram_from_categorical");
  if (columns.empty()) check.fail("columns is empty, but must name at least one column");
  if (columns.size() != sizes.size()) {
    check.fail("columns has length ", columns.size(), " and vocabularies has length ", sizes.size(),
               ", but each column needs one vocabulary");
  }
  auto plan = std::make_shared<detail::NGramPlan>();
  plan->columns = columns;
  for (std::size_t k = 0; k < columns.size(); ++k) {
    check.extent("columns[" + std::to_string(k) + "]", columns[k]);
    if (sizes[k] < 1)
      check.fail("vocabularies[", k, "] is empty, but must list at least one value");
    plan->weights.push_back(plan->size);
    if (__builtin_mul_overflow(plan->size, sizes[k], &plan->size)) {
      check.fail("the product of the lengths of vocabularies[0] to vocabularies[", k,
                 "] is past int64, but ids must fit in it");
    }
  }
  return plan;
}

}  // namespace

NGramEncoder::NGramEncoder(const std::vector<std::int64_t>& columns,
                           const std::vector<std::vector<std::int64_t>>& vocabularies) {
  std::vector<std::int64_t> sizes(vocabularies.size());
  std::ranges::transform(vocabularies, sizes.begin(), std::ranges::ssize);
  auto plan = make_plan(columns, sizes);
  for (const auto& vocabulary : vocabularies) plan->tables.emplace_back(vocabulary);
  plan_ = std::move(plan);
}

NGramEncoder encoder_of_positions(const std::vector<std::int64_t>& columns,
                                  const std::vector<std::int64_t>& sizes) {
  auto plan = make_plan(columns, sizes);
  for (const std::int64_t size : sizes) plan->tables.emplace_back(size);
  return detail::NGramPlan::encoder_of(std::move(plan));
}

NGramEncoder NGramEncoder::from_flat(const std::vector<std::int64_t>& col_ids,
                                     const std::vector<std::int64_t>& categorical_limits,
                                     const std::vector<std::int64_t>& vals) {
  const Checks check("NGramEncoder.from_flat");
  if (col_ids.size() != categorical_limits.size()) {
    check.fail("col_ids has length ", col_ids.size(), " and categorical_limits has length ",
               categorical_limits.size(), ", but each column needs one limit");
  }
  std::vector<std::vector<std::int64_t>> vocabularies;
  auto next = vals.begin();
  for (const std::int64_t limit : categorical_limits) {
    if (limit < 1 || limit > vals.end() - next) {
      check.fail("categorical_limits[", vocabularies.size(), "] is ", limit,
                 ", but must be at least 1, and ", vals.end() - next, " of vals are left for it");
    }
    vocabularies.emplace_back(next, next + limit);
    next += limit;
  }
  if (next != vals.end()) {
    check.fail("categorical_limits adds up to ", next - vals.begin(), ", but vals has length ",
               vals.size());
  }
  return {col_ids, vocabularies};
}

std::int64_t NGramEncoder::size() const { return plan_->size; }

void NGramEncoder::operator()(const Context& context, const ConstView& features,
                              const View& out) const {
  const Checks check("ngram_from_categorical");
  if (features.dtype() == DType::kBool || features.dtype() > DType::kFloat64) {
    check.fail<TypeError>("features is ", name_of(features.dtype()),
                          ", but must hold floats or integers");
  }
  if (features.rank() == 0) check.fail("features has shape [], but must have shape [n, ...]");
  check.output({"out", out}, DType::kInt64, {features.dim(0)}, {{"features", features}});

  const std::int64_t width = features.shape().slice(1, features.rank()).size();
  const auto device = start_forward(context);
  std::vector<NGramDigit> digits;
  for (std::size_t k = 0; k < plan_->columns.size(); ++k) {
    const std::int64_t column = plan_->columns[k];
    if (column >= width) {
      check.fail("columns[", k, "] is ", column, ", but features has ", width, " columns");
    }
    digits.push_back({plan_->positions(context, *device, k),
                      offset_of(features, 1, features.rank(), column), plan_->weights[k]});
  }
  device->encode_ngrams(features, digits, out.as<std::int64_t>());
}

void ngram_from_categorical(const Context& context, const ConstView& features,
                            const std::vector<std::int64_t>& columns,
                            const std::vector<std::vector<std::int64_t>>& vocabularies,
                            const View& out) {
  NGramEncoder(columns, vocabularies)(context, features, out);
}

}  // namespace hotrow
