// Looks up three rows, sums their gradient, and meets a bad id.
#include <hotrow/hotrow.h>

#include <cstdint>
#include <iostream>
#include <vector>

static void print(const char* name, const std::vector<float>& values) {
  std::cout << name << ':';
  for (const float value : values) std::cout << ' ' << value;
  std::cout << '\n';
}

int main() {
  const hotrow::Context cpu;
  const std::vector<float> table{0, 1, 10, 11, 20, 21, 30, 31};
  std::vector<std::int64_t> ids{3, 0, 3};

  std::vector<float> rows(6);
  hotrow::lookup_table(cpu, {table.data(), {4, 2}}, ids, {rows.data(), {3, 2}});
  print("rows", rows);

  const std::vector<float> grad(6, 1);
  std::vector<float> table_grad(8);
  hotrow::lookup_table_grad(cpu, {grad.data(), {3, 2}}, ids, {table_grad.data(), {4, 2}});
  print("gradient", table_grad);

  ids[1] = 4;
  try {
    hotrow::lookup_table(cpu, {table.data(), {4, 2}}, ids, {rows.data(), {3, 2}});
  } catch (const hotrow::IndexError& error) {
    std::cout << error.what() << '\n';
  }
}
