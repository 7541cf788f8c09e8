#include "trainer/features/replay.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

std::string replay_name(const char* array, const Column& column) {
  return std::string(layout::kReplay) + array + "/" + column.name;
}

template <class To, class From>
std::vector<To> same_bits(std::span<const From> from) {
  std::vector<To> to(from.size());
  std::ranges::transform(from, to.begin(), [](From each) { return std::bit_cast<To>(each); });
  return to;
}

EncodedColumn replayed_codes(const Column& column, const Stored& stored, std::int64_t rows) {
  EncodedColumn encoded;
  std::int64_t size = rows;
  bool is_sound = true;
  if (column.kind == Kind::kMulti) {
    const auto starts = get<std::int64_t>(stored, replay_name("starts", column), {rows + 1});
    encoded.starts.assign(starts.begin(), starts.end());
    is_sound = starts.front() == 0 && std::ranges::is_sorted(starts);
    size = is_sound ? starts.back() : 0;
  }
  const std::string name = replay_name("codes", column);
  encoded.words = same_bits<Word>(get<std::int32_t>(stored, name, {size}));
  const auto is_known = [&](Word code) {
    return code >> kCodeBits == 0 && row_of(code) < column.values.rows();
  };
  if (!is_sound || !std::ranges::all_of(encoded.words, is_known)) {
    throw ValueError("the array '" + name + "' does not fit its column");
  }
  return encoded;
}

}  // namespace

void save_replay(Encoder& encoder, Pass& rows, State& state) {
  RowStore gathered(INT64_MAX, -1);
  Batch all;
  for (auto some = rows.next(4096); !some.empty(); some = rows.next(4096)) {
    rows.store().unpack(some, all);
    gathered.append(all);
  }
  std::vector<const Word*> starts;
  std::vector<Word> unused;
  for (std::int64_t block = 0; block < gathered.blocks(); ++block) {
    const auto words = gathered.read(block, unused);
    for (std::size_t at = 0; at < words.size(); at += gathered.length(&words[at])) {
      starts.push_back(&words[at]);
    }
  }
  if (starts.empty()) throw ValueError("there are no rows to keep");
  gathered.unpack(starts, all);

  const std::string prefix = layout::kReplay;
  put(state, prefix + "labels", std::move(all.labels));
  if (!all.weights.empty()) put(state, prefix + "weights", std::move(all.weights));
  for (const Column& column : encoder.columns()) {
    if (column.left_out) continue;
    if (column.has_numbers()) {
      put(state, replay_name("numbers", column),
          same_bits<float, Word>(all.columns[column.numbers_at].words));
    }
    if (!column.has_values()) continue;
    EncodedColumn& codes = all.columns[column.codes_at];
    column.values.forget_evicted(codes.words);
    put(state, replay_name("codes", column), same_bits<std::int32_t, Word>(codes.words));
    if (codes.is_bag()) put(state, replay_name("starts", column), std::move(codes.starts));
  }
}

void load_replay(Encoder& encoder, const Stored& stored, std::span<const double> labels,
                 std::span<const float> weights, RowStore& store) {
  Batch all{{labels.begin(), labels.end()}, {}, {weights.begin(), weights.end()}};
  for (const Column& column : encoder.columns()) {
    if (column.has_values()) all.columns.push_back(replayed_codes(column, stored, all.size()));
    if (!column.has_numbers()) continue;
    const auto numbers = get<float>(stored, replay_name("numbers", column), {all.size()});
    all.columns.push_back({same_bits<Word>(numbers), {}});
  }
  store.append(all);
}

}  // namespace hotrow::trainer
