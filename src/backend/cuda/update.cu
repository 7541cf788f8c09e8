// The fused step, for any number of tables: one sort, and one kernel that visits every row.
#include <map>
#include <tuple>

#include "backend/cuda/report.cuh"
#include "backend/cuda/row_update.cuh"

namespace hotrow::cuda {
namespace {

struct StartSteps {
  TrainedTable* tables;

  __device__ void operator()(std::int64_t t) const {
    if (tables[t].steps == nullptr) return;
    tables[t].update.start_step(++*tables[t].steps);
    tables[t].float_step = step_as<float>(tables[t].update.step);
  }
};

/// A row whose summed gradient is not finite is left as it is, and recorded.
template <class Rows>
struct UpdateRuns {
  static constexpr int kColumns = Rows::kColumns;

  const TrainedTable* tables;
  List<Reporter> reporters;  ///< One for each table, or one for all
  typename RowUpdate<Rows>::Sums sums;
  bool only_checks = false;

  HOTROW_INLINE const RowGroups& groups() const { return sums.groups; }

  __device__ void operator()(const Run& run, Team team, std::int64_t /*slab*/) const {
    if (groups().tables[run.table].width == 0) return;
    RowUpdate<Rows> row(sums, run, tables[run.table], team);
    const auto found = row.survey();
    if (!found.is_finite) {
      constexpr std::int64_t kBits = 8 * sizeof(typename Rows::Real);
      if (team.lane == 0) report(reporters[run.table], {Fault::Kind::kSum, run.row, kBits});
    } else if (!only_checks) {
      row.apply(found);
    }
  }
};

bool has_short_rows(const TableUpdate& job) {
  const auto columns = static_cast<int>(16 / size_of(job.dtype));
  return job.dtype != DType::kFloat64 && job.gradient.addends.width <= kWarp * columns &&
         has_whole_packs(job.gradient, columns) &&
         are_aligned(16, job.weights, job.update.moments, job.update.second_moments);
}

/// The numbers of the tables that can share a sort and a kernel.
using Together = std::vector<std::size_t>;

/// A batch of bags has one list of ids, so has one sort, whatever its tables' widths. Tables that
/// share memory must be updated in turn.
std::vector<Together> tables_together(std::span<const TableUpdate> tables) {
  const bool in_turn = share_memory(tables);
  std::map<std::tuple<std::size_t, const BagGradient*, bool, DType, int, bool, bool>, Together>
      by_kind;
  for (std::size_t t = 0; t < tables.size(); ++t) {
    const TableUpdate& job = tables[t];
    const RowAddends& gradient = job.gradient;
    by_kind[{in_turn ? t : 0, gradient.bags, gradient.ids.empty(), job.dtype, job.update.rule,
             gradient.is_distinct, gradient.bags == nullptr && has_short_rows(job)}]
        .push_back(t);
  }
  std::vector<Together> all;
  all.reserve(by_kind.size());
  for (auto& [kind, numbers] : by_kind) all.push_back(std::move(numbers));
  return all;
}

/// `Rules::visit`, for a body that nvcc must compile for the host alone.
template <class... Policies, class Body>
void visit_rule(RuleList<Policies...> /*rules*/, int rule, const Body& body) {
  int at = 0;
  ((at++ == rule ? body(Policies{}) : void()), ...);
}

using Pass = std::function<void(bool only_checks)>;

/// Groups the ids of some tables, whose twins on the device are `twins`.
Pass prepare(const CudaBackend& device, std::span<const TableUpdate> tables,
             const Together& numbers, const TrainedTable* twins) {
  const TableUpdate& first = tables[numbers.front()];
  const bool has_one_name = first.op == tables[numbers.back()].op;
  std::vector<TableGradient> gradients;
  std::vector<Reporter> named;
  bool are_short = true;
  for (const std::size_t t : numbers) {
    gradients.push_back({tables[t].gradient, tables[t].height});
    are_short = are_short && has_short_rows(tables[t]);
    if (named.empty() || !has_one_name)
      named.push_back(device.reporter({tables[t].op, {}, Shape{}}));
  }
  const List<Reporter> reporters(device, named);
  const RowGroups groups(device, gradients);

  Pass pass;
  const auto choose = [&](auto rows) {
    UpdateRuns<decltype(rows)> body{twins, reporters, {device, groups}};
    pass = [&device, body](bool only_checks) mutable {
      body.only_checks = only_checks;
      for_each_run(device, body);
    };
  };
  if (are_short) {
    visit_rule(Rules{}, first.update.rule, [&](auto policy) {
      using Policy = decltype(policy);
      if (first.dtype == DType::kFloat32) return choose(ShortRows<float, Policy>{});
      if constexpr (Policy::kMovesIdleRows) {
        choose(AnyRows<float>{});  // These are rare in 16 bits, and each kernel slows the build
      } else {
        first.dtype == DType::kFloat16 ? choose(ShortRows<Float16, Policy>{})
                                       : choose(ShortRows<BFloat16, Policy>{});
      }
    });
  } else {
    first.dtype == DType::kFloat64 ? choose(AnyRows<double>{}) : choose(AnyRows<float>{});
  }
  return pass;
}

struct StartRows {
  FreshRows fresh;
  const std::int64_t* ids;
  std::int64_t first;

  __device__ void operator()(std::int64_t item, Team team) const {
    const std::int64_t row = ids != nullptr ? ids[item] : first + item;
    const std::uint64_t key = mix64(fresh.seed, row);
    for (std::int64_t at = team.lane; at < fresh.width; at += team.size) {
      const auto random = static_cast<std::int32_t>(noise_at(key, static_cast<std::uint32_t>(at)));
      const float value = (static_cast<float>(random) * (fresh.scale * 0x1p-31F)) + 0.0F;
      with_float(fresh.dtype, [&](auto stored) {
        using T = decltype(stored);
        reinterpret_cast<T*>(fresh.weights)[(row * fresh.width) + at] = narrow<T>(value);
      });
    }
    for (std::int64_t at = team.lane; at < fresh.moment_width; at += team.size) {
      fresh.moments[(row * fresh.moment_width) + at] = fresh.moment;
    }
    if (fresh.stamps != nullptr && team.lane == 0) fresh.stamps[row] = fresh.stamp;
    if (fresh.counter == nullptr || team.lane != 0) return;
    fresh.counter[row] = 0;
    fresh.prev_iter[row] = 0;
  }
};

}  // namespace

void CudaBackend::update_rows(std::span<const TableUpdate> tables) const {
  const std::vector<Together> kinds = tables_together(tables);
  std::vector<TrainedTable> listed;
  for (const Together& numbers : kinds) {
    for (const std::size_t t : numbers) {
      const TableUpdate& job = tables[t];
      listed.push_back({job.weights, job.dtype, job.guarded_update(),
                        step_as<float>(job.update.step), job.steps});
    }
  }
  TrainedTable* const twins = upload(std::span<const TrainedTable>(listed));
  const auto find_cause = checks_.adopt_magnitudes();
  std::vector<Pass> passes;
  for (const TrainedTable* own = twins; const Together& numbers : kinds) {
    const bool has_ids = !tables[numbers.front()].gradient.ids.empty();
    if (has_ids) passes.push_back(prepare(*this, tables, numbers, own));
    own += numbers.size();
  }
  if (context_.strict) {
    for (const Pass& pass : passes) pass(true);
    settle();
  }
  for_each(*this, std::ssize(listed), StartSteps{twins});
  for (const Pass& pass : passes) pass(false);
  find_cause();
}

void CudaBackend::start_rows(const FreshRows& fresh, const std::int64_t* ids, std::int64_t first,
                             std::int64_t count) const {
  for_each_team(*this, count, fresh.width, StartRows{fresh, ids, first});
}

}  // namespace hotrow::cuda
