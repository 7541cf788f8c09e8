// Tables of 8- and 4-bit rows, byte for byte as PyTorch packs them.
#pragma once

#include <cstdint>

#include "hotrow/context.h"
#include "hotrow/view.h"

namespace hotrow {

/// `x = code * scale + bias`. An 8-bit row is `width` codes, a float32 scale and a float32 bias. A
/// 4-bit row is `width / 2` bytes, even columns in the low half, a float16 scale and a float16
/// bias.
struct QuantizedTable {
  ConstView packed;  ///< uint8 `[rows, bytes]`
  std::int64_t bits = 8;
};

/// `[rows, bytes]`, for a `[rows, width]` table.
Shape quantize_rows_shape(const ConstView& table, std::int64_t bits);

/// Packs a table of finite floats into `out`, which is uint8.
void quantize_rows(const Context& context, const ConstView& table, std::int64_t bits,
                   const View& out);

/// `[rows, width]`.
Shape dequantize_rows_shape(const QuantizedTable& table);

/// `out` is float32.
void dequantize_rows(const Context& context, const QuantizedTable& table, const View& out);

/// Unpacks the rows that `ids` names. `out` is float32, of shape `ids.shape() + [width]`.
void lookup_table(const Context& context, const QuantizedTable& table, const ConstView& ids,
                  const View& out);

}  // namespace hotrow
