#include "trainer/text/text_batch.h"

#include <string>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

void check_arrow(bool holds, const char* rule) {
  if (!holds) throw ValueError(std::string("the Arrow batch is malformed: ") + rule);
}

}  // namespace

TextColumn::TextColumn(const ArrowSchema& schema, const ArrowArray& array,
                       std::int64_t parent_offset)
    : large_(std::string_view(schema.format) == "U"), offset_(array.offset + parent_offset) {
  if (!large_ && std::string_view(schema.format) != "u") {
    throw TypeError(std::string("a column has the Arrow format '") + schema.format +
                    "', but must hold strings");
  }
  check_arrow(array.n_buffers == 3, "a column of strings must have three buffers");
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
  check_arrow(schema.n_children == array.n_children, "its schema must describe each column");
  check_arrow(array.length >= 0 && array.offset >= 0, "its length and offset must not be negative");
  check_arrow(array.null_count <= 0, "its cells may be null, but not its rows");
  TextBatch batch{{}, array.length, std::move(decimal_commas)};
  for (std::int64_t i = 0; i < array.n_children; ++i) {
    const ArrowArray& column = *array.children[i];
    check_arrow(column.offset >= 0 && column.length >= array.offset &&
                    column.length - array.offset >= array.length,
                "each column must hold all of its rows");
    batch.columns.emplace_back(*schema.children[i], column, array.offset);
  }
  return batch;
}

}  // namespace hotrow::trainer
