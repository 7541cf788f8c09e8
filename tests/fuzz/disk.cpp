// A folder of `DiskTables` that was altered gives the rows of its commit, or is refused.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <numeric>

#include "tables/disk/commit.h"
#include "targets.h"

namespace hotrow::fuzz {
namespace {

std::vector<float> all_rows(const DiskTables& tables) {
  std::vector<float> all;
  for (int64_t table = 0; table < std::ssize(tables.sizes()); ++table) {
    const int64_t width = tables.sizes()[table].width;
    if (width > 64) continue;
    std::vector<int64_t> ids(std::min<int64_t>(tables.sizes()[table].rows, 40));
    std::iota(ids.begin(), ids.end(), 0);
    std::vector<float> rows(ids.size() * width);
    tables.read(table, ids, View(rows.data(), {std::ssize(ids), width}));
    all.insert(all.end(), rows.begin(), rows.end());
  }
  return all;
}

void step_on_disk(Input& input, DiskTables& tables) {
  std::vector<int64_t> ids(3 * tables.options().features.size());
  for (int64_t& id : ids) id = input.below(40);
  const Bags bags{ConstView(ids.data(), {std::ssize(ids), 1})};
  const Shape shape = tables.output_shape(bags);
  if (shape.size() > 1000) return;
  std::vector<float> out(shape.size());
  if (input.flag()) tables.prefetch(bags);
  tables.forward(bags, View(out.data(), shape));
  tables.update(ConstView(out.data(), shape), bags);
}

/// True if the commit's checksum was then mended, as a forger would.
bool alter_file(Input& input, const disk::Path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  const int64_t size = std::ssize(bytes);
  if (size < 16) return false;
  const int64_t at = ((input.below(256) * 256) + input.below(256)) % (size - 8);
  const int64_t number = input.flag() ? input.any_integer() : input.below(256);
  std::memcpy(&bytes[at], &number, input.flag() ? 8 : 1);
  if (input.one_in(8)) bytes.resize(at + 8);
  const bool is_forged = path.filename() == disk::kCommitFile && !input.one_in(4);
  const std::uint64_t sum = xxh64(bytes.data(), bytes.size() - 8);
  if (is_forged) std::memcpy(&bytes[bytes.size() - 8], &sum, 8);
  std::ofstream(path, std::ios::binary) << bytes;
  return is_forged;
}

}  // namespace

bool disk_folder(Input& input) {
  const disk::Path folder =
      std::filesystem::temp_directory_path() / ("hotrow-fuzz-" + std::to_string(getpid()));
  std::filesystem::remove_all(folder);
  std::vector<float> committed;
  {
    const Optimizer optimizer{.rule = input.pick({"sgd", "adam", "rowwise_adagrad"})};
    DiskTables tables(folder, {{40, 2}, {40, input.pick({2, 5})}}, {optimizer}, 400);
    for (int64_t steps = input.below(12); steps > 0; --steps) step_on_disk(input, tables);
    tables.commit();
    committed = all_rows(tables);
    for (int64_t steps = input.below(4); steps > 0; --steps) step_on_disk(input, tables);
  }
  const char* name = input.pick<const char*>(
      {"", "rows-2.bin", "keys-2.bin", disk::kCommitFile, disk::kCommitFile});
  const bool is_forged = *name != 0 && alter_file(input, folder / name);
  bool is_accepted = false;
  try {
    DiskTables tables = DiskTables::open(folder, 400);
    require(all_rows(tables) == committed || is_forged, "an opened folder holds its commit");
    step_on_disk(input, tables);
    tables.commit();
    is_accepted = true;
  } catch (const std::logic_error&) {
    require(*name != 0, "a whole folder opens");
  } catch (const std::filesystem::filesystem_error&) {
    require(is_forged, "only a forged commit names files that are not there");
  }
  std::filesystem::remove_all(folder);
  return is_accepted;
}

}  // namespace hotrow::fuzz
