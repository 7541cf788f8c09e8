#include "sharding/stacks.h"

#include <numeric>

#include "hotrow/lookup_table.h"
#include "runtime/parallel.h"

namespace hotrow {
namespace {

/// One table's distinct ids.
struct TableIds {
  std::vector<Newcomer> distinct;
  std::vector<std::int64_t> positions;  ///< Of all its ids in the batch
  std::vector<std::int64_t> next;       ///< For each owner: first a count, and then a place
  std::int64_t padding_place = kNoId;
};

}  // namespace

std::vector<StackRoute> route_rows(Ids ids, Ids features, Ids bounds,
                                   std::span<const StackedTable> tables, std::int64_t ranks,
                                   std::int64_t* places) {
  std::vector<std::vector<std::size_t>> features_of(tables.size());
  for (std::size_t f = 0; f < features.size(); ++f) features_of[features[f]].push_back(f);
  const KeySpan keys{std::ssize(ids), reinterpret_cast<const std::uint64_t*>(ids.data())};
  const int workers = worker_count(keys.size, kKeysForAThread);

  std::vector<TableIds> found(tables.size());
  parallel_tasks(std::ssize(tables), workers, [&](std::int64_t t, int) {
    auto& [distinct, positions, sizes, padding_place] = found[t];
    for (const std::size_t f : features_of[t]) {
      const std::int64_t count = bounds[f + 1] - bounds[f];
      positions.resize(positions.size() + count);
      std::iota(positions.end() - count, positions.end(), bounds[f]);
    }
    distinct = list_newcomers(keys, positions, places);
    sizes.resize(ranks);
    for (const Newcomer& each : distinct) ++sizes[ids[each.position] % ranks];
  });

  std::vector<StackRoute> routes(std::ranges::max(tables, {}, &StackedTable::stack).stack + 1);
  std::vector<std::int64_t> totals(routes.size());
  for (std::int64_t owner = 0; owner < ranks; ++owner) {
    for (StackRoute& route : routes) route.sizes.push_back(0);
    for (std::size_t t = 0; t < tables.size(); ++t) {
      const std::int64_t size = std::exchange(found[t].next[owner], totals[tables[t].stack]);
      totals[tables[t].stack] += size;
      routes[tables[t].stack].sizes.back() += size;
    }
  }
  for (std::size_t stack = 0; stack < routes.size(); ++stack) {
    routes[stack].names.resize(totals[stack]);
    routes[stack].counts.resize(totals[stack]);
  }

  parallel_tasks(std::ssize(tables), workers, [&](std::int64_t t, int) {
    auto& [distinct, positions, next, padding_place] = found[t];
    StackRoute& route = routes[tables[t].stack];
    for (auto& [position, count, place] : distinct) {
      const std::int64_t id = ids[position];
      place = next[id % ranks]++;
      route.names[place] = tables[t].first_row + (id / ranks);
      route.counts[place] = id == tables[t].padding ? 0 : static_cast<std::int64_t>(count);
      if (id == tables[t].padding) padding_place = place;
    }
    for (const std::int64_t i : positions) places[i] = distinct[places[i]].row;
  });

  for (std::size_t t = 0; t < tables.size(); ++t) {
    const std::int64_t own = found[t].padding_place;
    if (own == kNoId) continue;
    std::int64_t& shared = routes[tables[t].stack].padding_place;
    if (shared == kNoId) shared = own;
    for (const std::int64_t i : found[t].positions)
      places[i] = places[i] == own ? shared : places[i];
  }
  return routes;
}

void gather_from_stack(std::span<const ConstView> tables, Ids first_rows, Ids rows,
                       const View& out) {
  const std::int64_t row_bytes = out.dim(1) * size_of(out.dtype());
  const Scratch<std::int64_t> own_rows(std::ssize(rows));
  parallel_for(std::ssize(rows), kKeysForAThread, [&](std::int64_t begin, std::int64_t end) {
    // A rank lists what it asks for table by table, so each run of rows is one look-up.
    for (std::int64_t last = begin; begin < end; begin = last) {
      const auto after = std::upper_bound(first_rows.begin() + 1, first_rows.end(), rows[begin]);
      const std::int64_t first = after[-1];
      const std::int64_t limit = after == first_rows.end() ? INT64_MAX : *after;
      do {
        own_rows[last] = rows[last] - first;
        ++last;
      } while (last < end && rows[last] >= first && rows[last] < limit);
      lookup_table({}, tables[after - first_rows.begin() - 1], Ids(&own_rows[begin], last - begin),
                   {out.data() + (begin * row_bytes), out.dtype(), {last - begin, out.dim(1)}});
    }
  });
}

}  // namespace hotrow
