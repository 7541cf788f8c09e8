// A saved model: it loads to the same scores. Altered, as a folder with fresh checksums may be, it
// is refused, or else scores and trains without a fault.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "arrow_text.h"
#include "cpp/elements.h"
#include "learner.h"
#include "targets.h"

namespace hotrow::fuzz {
namespace {

using namespace trainer;

Recipe any_recipe(Input& input) {
  Recipe recipe;
  std::vector<std::string> terms;
  for (int64_t left = 1 + input.below(3); left > 0; --left) {
    const std::string name = std::to_string(left);
    const auto kind = static_cast<Kind>(input.below(4));
    recipe.columns.emplace_back(name, kind, "|");
    if (kind == Kind::kMulti) continue;
    terms.push_back((kind == Kind::kNumeric ? "buckets/16/" : "values/") + name);
  }
  for (int64_t left = terms.empty() ? 0 : input.below(3); left > 0; --left) {
    const bool is_wide = !recipe.crosses.empty() && input.flag();
    const std::string first = is_wide ? "crosses/0" : terms[input.below(std::ssize(terms))];
    recipe.crosses.emplace_back(first, terms[input.below(std::ssize(terms))]);
  }
  recipe.limits.min_count = static_cast<double>(1 + input.below(2));
  recipe.limits.max_values = input.flag() ? 1 + input.below(40) : 1000;
  if (input.flag()) recipe.limits.halflife = input.pick({20.0, 1e-300, 1e300});
  if (!input.flag()) recipe.loss = trainer::SquaredError{};
  recipe.factors = {.rank = input.below(3), .lr = 0.05, .l2 = 0.1, .halflife = 4};
  if (recipe.factors.rank == 0 && recipe.limits.min_count == 2) {
    recipe.loss = SoftmaxLoss{{-1, -1, -1}};
  }
  return recipe;
}

void alter(Input& input, Recipe& recipe) {
  auto& [name, kind, separator] = recipe.columns[input.below(std::ssize(recipe.columns))];
  const int64_t how = input.below(6);
  if (how == 0) name = "1";
  if (how == 1) kind = static_cast<Kind>(input.below(4));
  if (how == 2) separator.clear();
  if (how == 3) recipe.factors.rank = input.below(4);
  if (how == 4) recipe.limits.max_values = 1 + input.below(8);
  if (how == 5) {
    const auto any_term = [&] {
      return input.pick({"values/1", "buckets/16/1", "buckets/4/2", "crosses/0", "crosses/1"});
    };
    recipe.crosses.push_back({any_term(), any_term()});
  }
}

void alter(Input& input, State& state) {
  const auto entry = std::next(state.begin(), input.below(std::ssize(state)));
  const View before = entry->second.view;
  const int64_t how = input.below(8);
  if (how == 7) {
    if (state.size() > 1) state.erase(entry);
    return;
  }
  DType dtype = before.dtype();
  Shape shape = before.shape();
  if (how == 6)
    dtype = input.pick({DType::kFloat32, DType::kFloat64, DType::kInt64, DType::kUInt8});
  if (how == 5) shape[0] = input.below(40);
  if (how == 4) shape = {1, before.size()};
  const int64_t size = size_of(dtype);
  const auto bytes = std::make_shared<std::vector<std::byte>>(shape.size() * size);
  std::copy_n(before.data(), std::min(std::ssize(*bytes), before.size() * size_of(before.dtype())),
              bytes->data());
  const bool is_float = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  const std::uint64_t bits = is_float ? test::encode(input.any_real(), dtype) : input.any_integer();
  if (how < 4 && !bytes->empty()) {
    std::memcpy(bytes->data() + (input.noise() % shape.size() * size), &bits, size);
  }
  entry->second = {View(bytes->data(), dtype, shape), bytes};
}

/// What a model may hold. If it is loaded with anything else, its scores mean nothing.
void require_sound(const State& state) {
  for (const auto& [name, array] : state) {
    if (array.view.dtype() != DType::kFloat32) continue;
    const std::span numbers(array.view.as<float>(), array.view.size());
    require(std::ranges::all_of(numbers, [](float x) { return std::isfinite(x); }),
            "a model that loads holds finite numbers");
    require(!name.starts_with("moments/") ||
                std::ranges::all_of(numbers, [](float x) { return x >= 0; }),
            "a model that loads has no negative moment");
    require(!name.starts_with("cuts/") || std::ranges::is_sorted(numbers),
            "a model that loads has rising cuts");
  }
}

}  // namespace

bool model(Input& input) {
  Recipe recipe = any_recipe(input);
  const auto use = static_cast<Use>(input.below(3));
  const bool alters_recipe = input.spoil(8);
  const bool alters_state = input.spoil(2);
  Input spent({});
  const ArrowText first(any_columns(input, recipe.columns.size(), 1 + input.below(60)), spent);
  const ArrowText second(any_columns(input, recipe.columns.size(), input.below(30)), spent);
  Learner original(recipe);
  original.learn(first.view(false));
  State state = original.save(use);

  if (alters_recipe) alter(input, recipe);
  for (bool more = alters_state; more; more = input.one_in(4)) alter(input, state);
  const Stored stored = borrow(state);
  std::unique_ptr<Learner> loaded;
  if (!input.accepts([&] { loaded = std::make_unique<Learner>(recipe, &stored); })) return false;
  require_sound(loaded->save(Use::kCheckpoint));
  const std::vector<float> scores = loaded->score(second.view(false));
  if (!input.is_spoilt()) {
    const auto close = [](float a, float b) { return std::abs(a - b) <= 1e-4; };
    require(std::ranges::equal(scores, original.score(second.view(false)), close),
            "a loaded model gives the same scores");
  }
  return input.accepts([&] {
    loaded->learn(second.view(false));
    static_cast<void>(loaded->gains());
    static_cast<void>(loaded->save(use));
  });
}

}  // namespace hotrow::fuzz
