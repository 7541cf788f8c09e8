#include "trainer/weights.h"

#include <utility>

#include "hotrow/lookup_table.h"
#include "hotrow/rowwise_adagrad.h"
#include "hotrow/rowwise_counter.h"

namespace hotrow::trainer {

Weights::Weights(std::vector<float> values, std::int64_t width)
    : values_(std::move(values)), rows_(std::ssize(values_) / width), width_(width) {}

void Weights::gather(std::span<const std::int32_t> ids, std::vector<float>& out) const {
  out.resize(ids.size() * width_);
  lookup_table({}, ConstView(values_.data(), {rows_, width_}), ids,
               View(out.data(), {std::ssize(ids), width_}));
}

void Weights::update(std::span<const std::int32_t> ids, std::span<const float> grad,
                     const StepRule& rule) {
  if (step_ == 0) {
    moment_.assign(rows_, 1);  // From 0, a value's first step would be full-sized on any evidence.
    last_step_.assign(rows_, 0);
    counter_.assign(rows_, 0);
  }
  rowwise_adagrad({}, View(values_.data(), {rows_, width_}), moment_,
                  {ids, ConstView(grad.data(), {std::ssize(ids), width_}), rows_},
                  {.lr = rule.lr,
                   .weight_decay = rule.l2 / rule.halflife,
                   .counter = ConstView(counter_),
                   .halflife = rule.halflife});
  rowwise_counter({}, last_step_, counter_, ids, ++step_, rule.halflife);
}

}  // namespace hotrow::trainer
