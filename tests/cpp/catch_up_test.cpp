// Rules that move idle rows, against a plain loop that steps every row.
#include <set>

#include "support.h"

namespace hotrow::test {
namespace {

/// One weight under torch's dense rules.
struct DenseWeight {
  double w = 0;
  double m = 0;
  double v = 0;
  double largest = 1;  // Errors are in proportion to it

  void step(const Optimizer& rule, double lr, int64_t number, double g) {
    largest = std::max(largest, std::abs(w));
    if (rule.rule == "adamw") {
      m = (rule.beta1 * m) + ((1 - rule.beta1) * g);
      v = (rule.beta2 * v) + ((1 - rule.beta2) * g * g);
      const double mean = m / (1 - std::pow(rule.beta1, number));
      const double root = std::sqrt(v / (1 - std::pow(rule.beta2, number)));
      w -= lr * ((rule.weight_decay * w) + (mean / (root + 1e-8)));
      return;
    }
    g += rule.weight_decay * w;
    if (rule.rule == "momentum") {
      m = number == 1 ? g : (rule.own.at("momentum") * m) + ((1 - rule.own.at("dampening")) * g);
      g = rule.own.at("nesterov") != 0 ? g + (rule.own.at("momentum") * m) : m;
    }
    w -= lr * g;
  }
};

std::vector<Optimizer> moving_rules() {
  std::vector<Optimizer> rules{{.rule = "dense_sgd", .weight_decay = 0.1}};
  for (const double nesterov : {0.0, 1.0}) {
    rules.push_back({.rule = "momentum",
                     .weight_decay = 0.1,
                     .own = {{"momentum", 0.9}, {"dampening", 0.25}, {"nesterov", nesterov}}});
  }
  for (const auto& [beta1, beta2] :
       {std::pair{0.9, 0.999}, {0.9, 0.95}, {0.99, 0.95}, {0.0, 0.9}, {0.5, 0.1}}) {
    rules.push_back({.rule = "adamw", .weight_decay = 0.1, .beta1 = beta1, .beta2 = beta2});
  }
  return rules;
}

Values weights_in(const Tables& tables, int64_t rows) {
  const View view = tables.weights(0).view;
  const Array copy(view.dtype(), {rows, view.dim(1)});
  std::copy_n(view.data(), rows * view.dim(1) * size_of(view.dtype()), copy.data());
  return copy.values();
}

struct Course {
  DType dtype;
  int64_t width;
  int64_t height;  // On the CPU, it sets the length of the history
  int64_t steps;
  double tolerance;  // Of the largest weight
};

/// Row `r` of the first few is named about every `2^r` steps, with gradients of `10^-r`.
void follow_dense_rule(const Optimizer& rule, const Course& course) {
  constexpr int64_t kUsed = 11;
  const auto [dtype, width, height, steps, tolerance] = course;
  SCOPED_TRACE(describe(dtype, {height, width}) + " " + rule.rule + " " +
               std::to_string(rule.beta1) + " " + std::to_string(rule.beta2));
  Random random(width);
  Tables tables({{height, width}}, {.optimizer = rule, .dtype = dtype, .init_scale = 0.1});
  tables.move_to(here());
  std::vector<DenseWeight> dense;
  for (const double w : weights_in(tables, kUsed)) dense.push_back({w});
  const auto check = [&](const Values& found, const Ids& rows) {
    for (std::size_t i = 0; i < found.size(); ++i) {
      const DenseWeight& expected = dense[(rows[i / width] * width) + (i % width)];
      ASSERT_NEAR(found[i], expected.w,
                  tolerance * std::max(expected.largest, std::abs(expected.w)))
          << i;
    }
  };
  for (int64_t step = 1; step <= steps; ++step) {
    Ids rows;
    for (int64_t row = 0; row < kUsed; ++row) {
      if (step == row || random.below(int64_t{1} << row) == 0) rows.push_back(row);
    }
    const Bags bags{.ids = ConstView(rows.data(), {std::ssize(rows), 1})};
    Values grad = random.values(std::ssize(rows) * width, DType::kFloat32);
    Values whole(dense.size());
    for (std::size_t i = 0; i < grad.size(); ++i) {
      grad[i] *= std::pow(0.1, rows[i / width]);
      whole[(rows[i / width] * width) + (i % width)] = grad[i];
    }
    if (step % 3 == 0) {
      const Array out(tables.output_dtype(), tables.output_shape(bags));
      tables.forward(here(), bags, out);
      check(out.values(), rows);
    }
    const double lr = step % 50 < 5 ? 0 : 0.001 * (1.5 + std::sin(step));
    tables.set_lr(lr);
    tables.update(here(), ConstView(grad.data(), {std::ssize(rows), width}), bags);
    for (std::size_t i = 0; i < dense.size(); ++i) dense[i].step(rule, lr, step, whole[i]);
  }
  Ids all(kUsed);
  std::iota(all.begin(), all.end(), 0);
  check(weights_in(tables, kUsed), all);
}

TEST(CatchUp, RowsOfEveryWidthAndTypeFollowTheDenseRule) {
  for (const Optimizer& rule : moving_rules()) {
    for (const DType dtype : kFloats) {
      if (rule.beta2 < 0.5 && size_of(dtype) == 2) continue;  // Its steps overflow them
      for (const int64_t width : {1, 7, 16, 35}) {
        follow_dense_rule(rule, {dtype, width, 900, 20, size_of(dtype) == 2 ? 0.02 : 2e-6});
      }
    }
  }
}

TEST(CatchUp, ManyStepsWithTinyGradientsAndOddBetas) {
  for (const Optimizer& rule : moving_rules()) {
    const int64_t height = on_gpu() ? 11 : 100'000;  // The emulator is slow
    follow_dense_rule(rule, {DType::kFloat64, 3, height, 2500, rule.beta2 < 0.96 ? 2e-5 : 1e-6});
  }
}

TEST(CatchUp, GivesTheSameBitsAtAnyThreadCount) {
  if (on_gpu()) GTEST_SKIP();
  std::set<Values> outcomes;
  at_each_thread_count([&] {
    Random random(1);
    Tables tables({{20'000, 17}}, {.optimizer = {.rule = "adamw", .weight_decay = 0.1}});
    for (int step = 0; step < 4; ++step) {
      Ids ids(5000);
      for (int64_t& id : ids) id = random.below(20'000);
      const Values grad = random.values(std::ssize(ids) * 17, DType::kFloat32);
      tables.update(here(), ConstView(grad.data(), {std::ssize(ids), 17}),
                    {.ids = ConstView(ids.data(), {std::ssize(ids), 1})});
    }
    outcomes.insert(weights_in(tables, 20'000));
  });
  EXPECT_EQ(outcomes.size(), 1U);
}

}  // namespace
}  // namespace hotrow::test
