// What the bindings of a model share.
#pragma once

#include "bindings.h"
#include "trainer/model/model.h"

namespace hotrow::bindings {

/// An array of the examples' scores, and a report on each column.
std::pair<nb::object, std::vector<trainer::ColumnReport>> score_text(const trainer::Model& model,
                                                                     const trainer::TextBatch& text,
                                                                     nb::handle dense_head);

void bind_trainer_records(nb::module_& module);

}  // namespace hotrow::bindings
