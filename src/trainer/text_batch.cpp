#include "trainer/text_batch.h"

#include <string>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {

TextColumn::TextColumn(const ArrowSchema& schema, const ArrowArray& array,
                       std::int64_t parent_offset)
    : large_(std::string_view(schema.format) == "U"), offset_(array.offset + parent_offset) {
  if (!large_ && std::string_view(schema.format) != "u") {
    throw TypeError(std::string("a column has the Arrow format '") + schema.format +
                    "', but must hold strings");
  }
  if (array.null_count != 0) valid_ = static_cast<const std::uint8_t*>(array.buffers[0]);
  starts_ = array.buffers[1];
  bytes_ = static_cast<const char*>(array.buffers[2]);
}

TextBatch view_batch(const ArrowSchema& schema, const ArrowArray& array,
                     std::vector<bool> decimal_commas) {
  if (std::string_view(schema.format) != "+s") throw TypeError("expected an Arrow record batch");
  if (std::ssize(decimal_commas) != array.n_children) {
    throw ValueError("decimal_commas must have an entry for each column");
  }
  TextBatch batch{{}, array.length, std::move(decimal_commas)};
  for (std::int64_t i = 0; i < array.n_children; ++i) {
    batch.columns.emplace_back(*schema.children[i], *array.children[i], array.offset);
  }
  return batch;
}

}  // namespace hotrow::trainer
