#include "hotrow/quantized.h"

#include <limits>

#include "ops/bag_batch.h"

namespace hotrow {
namespace {

/// Bags of one id each.
void unpack(const Backend& device, const BagTable& table, Ids ids, const View& out) {
  const Scratch<std::int64_t> offsets(std::ssize(ids) + 1);
  device.sequence(1, std::ssize(ids) + 1, offsets.data());
  const Feature feature{&table.view, table.bits, table.width(), kNoId, 0};
  device.pool({&feature, 1},
              {.ids = ids.data(), .offsets = offsets.data(), .batch = std::ssize(ids)},
              {out.data(), DType::kFloat32, {std::ssize(ids), table.width()}});
}

}  // namespace

Shape quantize_rows_shape(const ConstView& table, std::int64_t bits) {
  const Checks check("quantize_rows");
  const std::int64_t width = checked_table(check, table).width();
  const int checked_bits = check.bits(bits);
  if (bits == 4 && width % 2 != 0) {
    check.fail("table has width ", width, ", but for 4 bits it must be even");
  }
  return {table.dim(0), (width * bits / 8) + trailer_bytes(checked_bits)};
}

void quantize_rows(const Context& context, const ConstView& table, std::int64_t bits,
                   const View& out) {
  const Checks check("quantize_rows");
  const Backend& device = backend(context);
  check.output({"out", out}, DType::kUInt8, quantize_rows_shape(table, bits), {{"table", table}});
  const Operand values(device, table);
  // A row's range must be a float32, and at 4 bits its bias a float16.
  const double limit = bits == 4 ? 65504 : std::numeric_limits<float>::max() / 2;
  const double largest = check.finite(device, {"table", values.view()});
  if (largest > limit) {
    check.fail("table holds a value of size ", largest, ", but rows of ", bits,
               " bits hold values up to ", limit);
  }
  device.quantize(values.view(), static_cast<int>(bits), out);
}

Shape dequantize_rows_shape(const QuantizedTable& table) {
  const BagTable checked = checked_table(Checks("dequantize_rows"), table);
  return {checked.rows(), checked.width()};
}

void dequantize_rows(const Context& context, const QuantizedTable& table, const View& out) {
  const Checks check("dequantize_rows");
  const Backend& device = backend(context);
  check.output({"out", out}, DType::kFloat32, dequantize_rows_shape(table),
               {{"packed", table.packed}});
  const Scratch<std::int64_t> all(out.dim(0));
  device.sequence(1, out.dim(0), all.data());
  unpack(device, checked_table(check, table), Ids(all.data(), out.dim(0)), out);
}

void lookup_table(const Context& context, const QuantizedTable& table, const ConstView& ids,
                  const View& out) {
  const Checks check("lookup_table");
  const Backend& device = backend(context);
  const BagTable checked = checked_table(check, table);
  check.output({"out", out}, DType::kFloat32, ids.shape().append(checked.width()),
               {{"table", table.packed}, {"ids", ids}});
  unpack(device, checked, check.ids_below(device, {"ids", ids}, checked.rows()).ids(), out);
}

}  // namespace hotrow
