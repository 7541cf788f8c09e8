#include "ops/bag_batch.h"

#include <numeric>

namespace hotrow {

BagTable checked_table(const Checks& check, const ConstView& table) {
  check.floats({"table", table});
  check.rank({"table", table}, 2);
  return {table};
}

BagTable checked_table(const Checks& check, const QuantizedTable& table) {
  const int bits = check.bits(table.bits);
  check.dtype({"packed", table.packed}, DType::kUInt8);
  check.rank({"packed", table.packed}, 2);
  if (table.packed.dim(1) < trailer_bytes(bits)) {
    check.fail("packed has rows of ", table.packed.dim(1), " bytes, but a row of ", bits,
               " bits needs ", trailer_bytes(bits), " for its scale and bias");
  }
  return {table.packed, bits};
}

std::int64_t bag_count(const Checks& check, const Bags& bags) {
  check.id_type({"ids", bags.ids});
  if (!bags.offsets) {
    if (bags.ids.rank() == 2) return bags.ids.dim(0);
    check.fail("ids has shape ", to_string(bags.ids.shape()),
               ", but without offsets must have shape [bags, length]");
  }
  check.rank({"ids", bags.ids}, 1);
  check.id_type({"offsets", *bags.offsets});
  check.rank({"offsets", *bags.offsets}, 1);
  if (bags.offsets->size() == 0) {
    check.fail("offsets is empty, but must have one entry more than there are bags");
  }
  return bags.offsets->size() - 1;
}

Shape pooled_shape(const Checks& check, std::span<const BagTable> tables, Ids features,
                   const Bags& bags) {
  check.features(features, std::ssize(tables));
  const std::int64_t count = bag_count(check, bags);
  if (count % std::ssize(features) != 0) {
    check.fail("there are ", count, " bags, but each of the ", features.size(),
               " features must have the same number: offsets needs features * batch + 1 entries");
  }
  std::int64_t width = 0;
  for (const std::int64_t table : features) width += tables[table].width();
  return {count / std::ssize(features), width};
}

BagBatch::BagBatch(const Checks& check, const Backend& device, std::span<const BagTable> tables,
                   Ids features, const Bags& bags, const BagOptions& options)
    : check_(check),
      device_(device),
      tables_(tables),
      table_of_(features),
      bags_(bags),
      shape_(pooled_shape(check, tables, features, bags)),
      ids_(device, bags.ids, DType::kInt64),
      list_{.ids = ids_.ids().data(), .batch = shape_[0], .mode = options.mode} {
  std::int64_t column = 0;
  features_.reserve(features.size());
  for (const std::int64_t number : features) {
    const BagTable& table = tables[number];
    check.dtype({"table", table.view}, tables.front().view.dtype());
    features_.push_back({&table.view, table.bits, table.width(),
                         check.padding(options.padding_idx, table.rows()), column});
    column += table.width();
  }
  if (bags.weights) {
    if (options.mode != Pooling::kSum) {
      check.fail("weights are given with mode '", options.mode == Pooling::kMax ? "max" : "mean",
                 "', but go with 'sum' only");
    }
    check.floats({"weights", *bags.weights});
    check.shape({"weights", *bags.weights}, bags.ids.shape());
    list_.weights = weights_.emplace(device, *bags.weights, sum_dtype()).view().data();
  }
  check_offsets();
  check_ids();
}

void BagBatch::check_offsets() {
  const std::int64_t count = list_.batch * std::ssize(features_);
  if (!bags_.offsets) {
    auto* even = keep<std::int64_t>(count + 1);
    device_.sequence(bags_.ids.dim(1), count + 1, even);
    list_.offsets = even;
    return;
  }
  const Ids offsets = offsets_.emplace(device_, *bags_.offsets, DType::kInt64).ids();
  if (offsets.front() != 0) check_.fail("offsets[0] is ", offsets.front(), ", but must be 0");
  if (const auto at = device_.find_fall(offsets)) {
    check_.fail("offsets[", *at, "] is ", offsets[*at], " after ", offsets[*at - 1],
                ", but offsets must never fall");
  }
  if (offsets.back() != bags_.ids.size()) {
    check_.fail("offsets[", count, "] is ", offsets.back(),
                ", but the last offset must be the number of ids, ", bags_.ids.size());
  }
  list_.offsets = offsets.data();
}

void BagBatch::check_ids() const {
  for (std::size_t f = 0; f < features_.size(); ++f) {
    const Ids ids = ids_.ids().subspan(first_id(f), first_id(f + 1) - first_id(f));
    const std::int64_t rows = tables_[table_of_[f]].rows();
    if (const auto at = device_.find_id_outside(ids, rows)) {
      const std::string table =
          tables_.size() == 1 ? "the table" : "table " + std::to_string(table_of_[f]);
      check_.fail<IndexError>(element_name({"ids", bags_.ids}, first_id(f) + *at), " is ", ids[*at],
                              ", but ", table, " has ", rows, rows == 1 ? " row" : " rows");
    }
  }
}

void BagBatch::check_output(const Argument& out, DType dtype, const Shape& shape) const {
  check_.output(out, dtype, shape,
                {{"ids", bags_.ids},
                 {"offsets", bags_.offsets.value_or(bags_.ids)},
                 {"weights", bags_.weights.value_or(bags_.ids)}});
  for (const BagTable& table : tables_) check_.writable(out, {{"table", table.view}});
}

void BagBatch::pool(const View& out) const { device_.pool(features_, list_, out); }

Operand BagBatch::gradient(const ConstView& grad) const {
  check_.floats({"grad", grad});
  check_.shape({"grad", grad}, shape_);
  return {device_, grad, sum_dtype()};
}

std::vector<RowTerms> BagBatch::terms(const Operand& grad) {
  const auto count = std::ssize(ids_.ids());
  const std::int64_t scale_bytes = size_of(sum_dtype());
  const bool scaled = list_.weights != nullptr || list_.mode == Pooling::kMean;

  // Each table's ids must lie together, so features that share one are brought side by side.
  std::vector<std::int64_t> starts(tables_.size() + 1);
  for (std::size_t f = 0; f < features_.size(); ++f) {
    starts[table_of_[f] + 1] += first_id(f + 1) - first_id(f);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Placement> placements;
  std::vector<std::int64_t> filled(tables_.size());
  for (std::size_t f = 0; f < features_.size(); ++f) {
    placements.push_back({starts[table_of_[f]], filled[table_of_[f]]});
    filled[table_of_[f]] += first_id(f + 1) - first_id(f);
  }

  const Spread spread{
      .ids = std::ranges::is_sorted(table_of_) ? nullptr : keep<std::int64_t>(count),
      .offsets = keep<std::int64_t>(count),
      .scales = scaled ? keep<std::byte>(count * scale_bytes) : nullptr,
      .winners = list_.mode == Pooling::kMax ? keep<std::int64_t>(shape_.size()) : nullptr,
      .dtype = sum_dtype(),
      .row_pitch = shape_[1]};
  device_.spread_bags(features_, placements, list_, spread);

  std::vector<RowTerms> all;
  all.reserve(tables_.size());
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    all.push_back(
        {.ids = Ids((spread.ids != nullptr ? spread.ids : list_.ids) + starts[t], filled[t]),
         .terms = {.data = grad.view().data(),
                   .dtype = sum_dtype(),
                   .width = tables_[t].width(),
                   .offsets = spread.offsets + starts[t],
                   .offset_limit = shape_.size(),
                   .scales = scaled ? spread.scales + (starts[t] * scale_bytes) : nullptr,
                   .winners = spread.winners}});
  }
  for (std::size_t f = 0; f < features_.size(); ++f) all[table_of_[f]].skip = features_[f].skip;
  return all;
}

void BagBatch::check_finite(const Operand& grad, std::span<const RowTerms> terms) const {
  double bound = check_.finite(device_, {"grad", grad.view()});
  if (weights_) bound *= check_.finite(device_, {"weights", weights_->view()});
  for (std::size_t t = 0; t < tables_.size(); ++t) {
    check_.finite_sums(device_, terms[t], tables_[t].rows(), bound);
  }
}

void BagBatch::weights_gradient(const Operand& grad, const View& out) const {
  device_.dot_bags(features_, list_, grad.view(), out);
}

}  // namespace hotrow
