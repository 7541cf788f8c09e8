#include "trainer/linear.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

// Calls `visit(row, id, share)` for each id of a lane. `row` counts from the slice's start.
template <class Visit>
void for_each_id(const Slice& slice, std::int64_t term, const Visit& visit) {
  const Lane& lane = slice.batch->lanes[term];
  const std::int64_t rows = slice.size();
  if (!lane.is_bag()) {
    const Word* ids = lane.words.data() + slice.begin;
    for (std::int64_t row = 0; row < rows; ++row) visit(row, ids[row], 1.0F);
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto bag = lane.of_rows(slice.begin + row, slice.begin + row + 1);
    const float share = item_share(std::ssize(bag));
    for (const Word id : bag) visit(row, id, share);
  }
}

}  // namespace

Linear::Linear(std::span<const Term> terms, double recency)
    : terms_(terms), recency_(recency), tables_(terms.size()) {
  for (std::int64_t term = 0; term < std::ssize(terms); ++term) follow(term, {});
}

void Linear::follow(std::int64_t term, std::span<const std::int64_t> recycled) {
  Table& table = tables_[term];
  table.rows = terms_[term].local_rows();
  table.memory.grow(table.rows * static_cast<std::int64_t>(sizeof(Slot)));
  for (const std::int64_t row : recycled) table.slots()[row] = {};
}

// In a unit that keeps the power within a float, from a few rows to trillions.
float Linear::settled() const {
  return static_cast<float>(std::pow(static_cast<double>(rows_seen_) / 1e6, recency_));
}

float Linear::lag_factor() const { return rows_seen_ == 0 ? 0 : 1 / settled(); }

void Linear::score(const Slice& ids, bool averaged, std::span<float> scores) const {
  const float factor = lag_factor();
  float* __restrict out = scores.data();
  for (std::int64_t term = 0; term < std::ssize(tables_); ++term) {
    if (!terms_[term].is_local) continue;
    const Slot* slots = tables_[term].slots();
    const Slot* by_grade = tables_[term].by_grade.data();
    if (averaged) {
      const auto mean = [&](const Slot& slot) { return slot.weight - (slot.lag * factor); };
      for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
        out[row] += share * (mean(slots[row_of(id)]) + mean(by_grade[grade_of(id)]));
      });
    } else if (terms_[term].values == nullptr) {
      for_each_id(ids, term,
                  [&](std::int64_t row, Word id, float) { out[row] += slots[id].weight; });
    } else {
      for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
        out[row] += share * (slots[row_of(id)].weight + by_grade[grade_of(id)].weight);
      });
    }
  }
}

void Linear::update(const Slice& ids, std::span<const float> slopes, std::span<const Rate> rates) {
  const float past = settled();
  for (std::int64_t term = 0; term < std::ssize(tables_); ++term) {
    if (!terms_[term].is_local) continue;
    Slot* slots = tables_[term].slots();
    const Rate rate = rates[term];
    const auto step = [=](Slot& slot) {
      const float gradient = std::exchange(slot.gradient, 0.0F);
      slot.moment += gradient * gradient;
      const float change = -rate.lr * gradient / std::sqrt(rate.start + slot.moment);
      slot.weight += change;
      slot.lag += change * past;
      return gradient;
    };

    if (terms_[term].values == nullptr && tables_[term].rows <= ids.size()) {
      for_each_id(ids, term,
                  [&](std::int64_t row, Word id, float) { slots[id].gradient += slopes[row]; });
      for (Slot& slot : std::span(slots, tables_[term].rows)) step(slot);
      continue;
    }

    // No branch: which ids come first in their row cannot be predicted. A row whose sum passes
    // through 0 is listed twice, and its second step does nothing.
    const std::size_t most = ids.batch->lanes[term].of_rows(ids.begin, ids.end).size();
    if (touched_.size() < most) touched_.resize(most);
    Word* last = touched_.data();
    for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
      float& gradient = slots[row_of(id)].gradient;
      *last = id;
      last += static_cast<int>(std::bit_cast<Word>(gradient) == 0);
      gradient += share * slopes[row];
    });

    auto& by_grade = tables_[term].by_grade;
    if (terms_[term].values == nullptr) {
      for (const Word id : std::span(touched_.data(), last)) step(slots[id]);
      continue;
    }
    for (const Word id : std::span(touched_.data(), last)) {
      by_grade[grade_of(id)].gradient += step(slots[row_of(id)]);
    }
    for (Slot& slot : by_grade) step(slot);
  }
  rows_seen_ += ids.size();
}

void Linear::save_slots(State& state, const std::string& name, std::span<const Slot> slots,
                        Use use) const {
  const auto put_each = [&](const std::string& prefix, const auto& number) {
    std::vector<float> numbers(slots.size());
    std::ranges::transform(slots, numbers.begin(), number);
    put(state, prefix + name, std::move(numbers));
  };
  const float factor = use == Use::kCheckpoint ? 0 : lag_factor();
  put_each("weights/", [&](const Slot& slot) { return slot.weight - (slot.lag * factor); });
  if (use != Use::kServing) put_each("moments/", &Slot::moment);
  if (use == Use::kCheckpoint) put_each("lags/", &Slot::lag);
}

void Linear::save(State& state, Use use) const {
  for (std::size_t i = 0; i < tables_.size(); ++i) {
    const Table& table = tables_[i];
    const Term& term = terms_[i];
    if (!term.is_local) continue;
    save_slots(state, term.name, {table.slots(), table.slots() + table.rows}, use);
    if (term.values == nullptr) continue;
    save_slots(state, "counts/" + term.name, table.by_grade, use);
    if (use != Use::kServing) continue;
    // Counts will change no more, so each value takes its count weight into its own.
    auto* weights = state.at("weights/" + term.name).view.as<float>();
    auto* by_grade = state.at("weights/counts/" + term.name).view.as<float>();
    for (std::int64_t row = 0; row < table.rows; ++row) {
      weights[row] += by_grade[term.values->row_grade(row)];
    }
    std::fill_n(by_grade, kGrades, 0);
  }
  if (use == Use::kCheckpoint) put(state, "rows_seen", std::vector{rows_seen_});
}

void Linear::load_slots(const Stored& stored, const std::string& name, std::span<Slot> slots) {
  const auto get_each = [&](const std::string& prefix, float Slot::* member) {
    const std::string array = prefix + name;
    const auto numbers = get<float>(stored, array, {std::ssize(slots)});
    for (std::size_t row = 0; row < slots.size(); ++row) {
      if (!std::isfinite(numbers[row])) {
        throw ValueError("the array '" + array + "' holds a number that is not finite");
      }
      slots[row].*member = numbers[row];
    }
  };
  std::ranges::fill(slots, Slot{});
  get_each("weights/", &Slot::weight);
  if (stored.contains("moments/" + name)) get_each("moments/", &Slot::moment);
  if (stored.contains("rows_seen")) get_each("lags/", &Slot::lag);
}

void Linear::load(const Stored& stored) {
  for (std::size_t i = 0; i < tables_.size(); ++i) {
    if (!terms_[i].is_local) continue;
    Table& table = tables_[i];
    load_slots(stored, terms_[i].name, {table.slots(), table.slots() + table.rows});
    if (terms_[i].values != nullptr) load_slots(stored, "counts/" + terms_[i].name, table.by_grade);
  }
  rows_seen_ = stored.contains("rows_seen") ? get<std::int64_t>(stored, "rows_seen", {1})[0] : 0;
}

}  // namespace hotrow::trainer
