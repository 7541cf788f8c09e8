// Trains a table of raw 64-bit keys until each bag sums to 1.
#include <hotrow/hotrow.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

int main() {
  constexpr std::int64_t kWidth = 4;
  const hotrow::Context cpu;
  const std::vector<std::int64_t> keys{9'007'199'254'740'993, 42, 42, -7};
  const std::vector<std::int64_t> offsets{0, 2, 4};
  std::vector<std::int64_t> rows(keys.size());
  std::vector<float> values(2 * kWidth);

  hotrow::Vocabulary users({.max_rows = 1'000'000});
  hotrow::Tables tables({{.rows = 1, .width = kWidth}},
                        {.optimizer = {.rule = "adagrad", .lr = 0.1}});
  tables.follow(0, users);
  for (int step = 0; step < 200; ++step) {
    users.update(keys, rows);

    const hotrow::Bags bags{.ids = rows, .offsets = offsets};
    const hotrow::View out(values.data(), tables.output_shape(bags));
    tables.forward(cpu, bags, out);
    for (float& value : values) value -= 1;  // the gradient of a squared loss
    tables.update(cpu, out, bags);
  }
  std::cout << users.rows() << " rows, error " << std::round(100 * std::abs(values[0])) << "%\n";
}
