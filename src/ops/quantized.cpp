#include "hotrow/quantized.h"

#include <limits>

#include "ops/bag_batch.h"

namespace hotrow {
namespace {

/// Bags of one id each.
void unpack(const Backend& device, const BagTable& table, Ids ids, const View& out) {
  const std::int64_t count = std::ssize(ids);
  const Temporary offsets = sequence(device, 1, count + 1);
  const Feature feature{&table.view, table.bits, table.width(), kNoId, 0, 0};
  device.pool({&feature, 1},
              {.ids = ids.data(),
               .id_count = count,
               .offsets = offsets.view().as<std::int64_t>(),
               .batch = count},
              {out.data(), DType::kFloat32, {count, table.width()}});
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
  const auto device = start_forward(context);
  check.output({"out", out}, DType::kUInt8, quantize_rows_shape(table, bits), {{"table", table}});
  const Operand values(*device, table);
  // A row's range must be a float32, and at 4 bits its bias a float16.
  const double limit = bits == 4 ? 65504 : std::numeric_limits<float>::max() / 2;
  device->check_magnitudes(check.subject({"table", table}), values.view(), limit);
  device->quantize(values.view(), static_cast<int>(bits), out);
}

Shape dequantize_rows_shape(const QuantizedTable& table) {
  const BagTable checked = checked_table(Checks("dequantize_rows"), table);
  return {checked.rows(), checked.width()};
}

void dequantize_rows(const Context& context, const QuantizedTable& table, const View& out) {
  const Checks check("dequantize_rows");
  const auto device = start_forward(context);
  check.output({"out", out}, DType::kFloat32, dequantize_rows_shape(table),
               {{"packed", table.packed}});
  device->expect({.bytes = 16 * static_cast<double>(out.dim(0))});
  const Temporary all = sequence(*device, 1, out.dim(0));
  unpack(*device, checked_table(check, table), ids_in(all.view()), out);
}

void lookup_table(const Context& context, const QuantizedTable& table, const ConstView& ids,
                  const View& out) {
  const Checks check("lookup_table");
  const auto device = start_forward(context);
  const BagTable checked = checked_table(check, table);
  check.output({"out", out}, DType::kFloat32, ids.shape().append(checked.width()),
               {{"table", table.packed}, {"ids", ids}});
  device->expect(
      {.bytes = Operand::bytes_for(ids, DType::kInt64) + (8 * static_cast<double>(ids.size()))});
  unpack(*device, checked, check.ids_below(*device, {"ids", ids}, checked.rows()).ids(), out);
}

}  // namespace hotrow
