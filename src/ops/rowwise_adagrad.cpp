#include "hotrow/rowwise_adagrad.h"

#include "ops/bag_batch.h"
#include "ops/sparse_gradient.h"

namespace hotrow {
namespace {

void check_counter(const Checks& check, const RowwiseAdagradOptions& options, const View& table,
                   const View& moment) {
  if (options.halflife) check.positive("halflife", *options.halflife);
  if (!options.counter) return;
  const Argument counter{"counter", *options.counter};
  if (!options.halflife) check.fail("counter is given, so halflife must be given too");
  check.dtype(counter, DType::kFloat64);
  check.shape(counter, {table.dim(0)});
  check.writable({"table", table}, {counter});
  check.writable({"moment", moment}, {counter});
}

}  // namespace

void rowwise_adagrad(const Context& context, const View& table, const View& moment,
                     const SparseRows& grad, const RowwiseAdagradOptions& options) {
  const Checks check("rowwise_adagrad");
  const auto device = backend_for(context);
  check.floats({"table", table});
  check.rank({"table", table}, 2);
  check.writable({"table", table}, {{"rows", grad.rows}, {"values", grad.values}});
  check.output({"moment", moment}, DType::kFloat32, {table.dim(0)},
               {{"table", table}, {"rows", grad.rows}, {"values", grad.values}});
  check.not_negative("lr", options.lr);
  check.not_negative("eps", options.eps);
  check.not_negative("weight_decay", options.weight_decay);
  check_counter(check, options, table, moment);
  device->expect(needs_of_sum(grad.rows, grad.values, sum_type(table.dtype())));
  const SparseGradient gradient(check, *device, table, grad);

  Update update{.rule = Rules::index_of<RowwiseAdagrad>(),
                .step = {.lr = options.lr, .eps = options.eps, .decay = options.weight_decay},
                .moments = moment.as<float>(),
                .halflife = options.halflife.value_or(0),
                .seed = options.seed};
  if (options.counter) {
    update.counts = options.counter->data();
    update.counts_stride = options.counter->strides()[0];
  }
  const TableUpdate job{check.op(),         table.data(), table.dtype(),     table.dim(0),
                        gradient.addends(), update,       gradient.largest()};
  device->update_rows({&job, 1});
}

}  // namespace hotrow
