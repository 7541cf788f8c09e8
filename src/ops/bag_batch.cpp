#include "ops/bag_batch.h"

#include "ops/stale_rows.h"

namespace hotrow {

BagTable checked_table(const Checks& check, const ConstView& table) {
  check.floats({"table", table});
  check.rank({"table", table}, 2);
  check.extents({"table", table});
  return {table};
}

BagTable checked_table(const Checks& check, const QuantizedTable& table) {
  const int bits = check.bits(table.bits);
  check.dtype({"packed", table.packed}, DType::kUInt8);
  check.rank({"packed", table.packed}, 2);
  check.extents({"packed", table.packed});
  if (table.packed.dim(1) < trailer_bytes(bits)) {
    check.fail("packed has rows of ", table.packed.dim(1), " bytes, but a row of ", bits,
               " bits needs ", trailer_bytes(bits), " for its scale and bias");
  }
  return {table.packed, bits};
}

std::int64_t bag_count(const Checks& check, const Bags& bags) {
  check.id_type({"ids", bags.ids});
  check.extents({"ids", bags.ids});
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

ScratchNeeds needs_of_bags(std::span<const BagTable> tables, Ids features, const Bags& bags,
                           const BagOptions& options, const ConstView* grad) {
  const DType sums = sum_type(tables.front().view.dtype());
  ScratchNeeds needs{.bytes = Operand::bytes_for(bags.ids, DType::kInt64),
                     .tables = static_cast<double>(tables.size() + features.size())};
  needs.bytes += bags.offsets ? Operand::bytes_for(*bags.offsets, DType::kInt64)
                              : 8 * static_cast<double>(bags.ids.rank() > 0 ? bags.ids.dim(0) : 0);
  if (bags.weights) needs.bytes += Operand::bytes_for(*bags.weights, sums);
  if (grad == nullptr) return needs;
  const bool has_winners = std::ranges::any_of(tables, [&](const BagTable& table) {
    return table.options.value_or(options).mode == Pooling::kMax;
  });
  needs.bytes += Operand::bytes_for(*grad, sums);
  needs.bytes += has_winners ? 8 * static_cast<double>(grad->size()) : 0;
  needs.grouped_ids = static_cast<double>(bags.ids.size());
  needs.row_bytes = static_cast<double>(std::ranges::max(tables, {}, &BagTable::width).width()) *
                    static_cast<double>(size_of(sums));
  return needs;
}

namespace {

/// Announces all of a batch's scratch, and then takes the first of it.
Operand first_operand(const Backend& device, const ScratchNeeds& needs, const ConstView& ids) {
  device.expect(needs);
  return {device, ids, DType::kInt64};
}

}  // namespace

BagBatch::BagBatch(const Checks& check, const Backend& device, std::span<const BagTable> tables,
                   Ids features, const Bags& bags, const BagOptions& options, const ConstView* grad)
    : check_(check),
      device_(device),
      tables_(tables),
      bags_(bags),
      shape_(pooled_shape(check, tables, features, bags)),
      ids_(first_operand(device, needs_of_bags(tables, features, bags, options, grad), bags.ids)),
      list_{.ids = ids_.ids().data(), .id_count = bags.ids.size(), .batch = shape_[0]} {
  std::int64_t column = 0;
  features_.reserve(features.size());
  for (const std::int64_t number : features) {
    const BagTable& table = tables[number];
    check.dtype({"table", table.view}, tables.front().view.dtype());
    const BagOptions own = table.options.value_or(options);
    if (bags.weights && own.mode != Pooling::kSum) {
      check.fail("weights are given with mode '", own.mode == Pooling::kMax ? "max" : "mean",
                 "', but go with 'sum' only");
    }
    features_.push_back({&table.view, table.bits, table.width(),
                         check.padding(own.padding_idx, table.rows()), column, number, own.mode});
    column += table.width();
  }
  if (bags.weights) {
    check.floats({"weights", *bags.weights});
    check.shape({"weights", *bags.weights}, bags.ids.shape());
    list_.weights = weights_.emplace(device, *bags.weights, sum_dtype()).view().data();
  }
  if (bags.offsets) {
    const Ids offsets = offsets_.emplace(device, *bags.offsets, DType::kInt64).ids();
    list_.offsets = offsets.data();
    device.check_offsets(check.subject({"offsets", *bags.offsets}), offsets, list_.id_count);
  } else {
    even_offsets_ = sequence(device, bags.ids.dim(1), bags.ids.dim(0) + 1);
    list_.offsets = even_offsets_->view().as<std::int64_t>();
  }
  device.check_bag_ids(check.subject({"ids", bags.ids}), features_, list_, tables.size() > 1);
  catch_up(features);
}

void BagBatch::catch_up(Ids features) const {
  std::vector<StampedRows> on_gpu;
  for (std::size_t f = 0; f < features.size(); ++f) {
    const BagTable& table = tables_[features[f]];
    if (table.stamped != nullptr) {
      on_gpu.resize(features.size(), {.rows = {.dtype = table.view.dtype()}});
      on_gpu[f] = *table.stamped;
    }
    if (StaleRows* stale = table.stale) {
      const std::int64_t* offsets = list_.offsets + (f * list_.batch);
      stale->catch_up({list_.ids + offsets[0], list_.ids + offsets[list_.batch]});
    }
  }
  if (!on_gpu.empty()) device_.catch_up(on_gpu, &list_);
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

BagAddends BagBatch::addends(const Operand& grad) const {
  return device_.bag_backward(features_, std::ssize(tables_), list_, grad.view());
}

double BagBatch::check_finite(const Operand& grad) const {
  const double bound = check_.finite(device_, {"grad", grad.view()});
  return weights_ ? bound * check_.finite(device_, {"weights", weights_->view()}) : bound;
}

void BagBatch::weights_gradient(const Operand& grad, const View& out) const {
  device_.dot_bags(features_, list_, grad.view(), out);
}

}  // namespace hotrow
