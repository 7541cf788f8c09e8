# Behind the `hotrow` command. Private: it is not installed with the C++ package.
# Each folder uses only those listed before it.
add_library(hotrow_trainer STATIC
  # From a file to cells
  text/cells.cpp text/column_scans.cpp text/cut_batch.cpp text/dates.cpp text/kinds.cpp
  text/record_reader.cpp text/records.cpp text/text_batch.cpp text/vectors.cpp text/words.cpp
  # From cells to ids
  features/buckets.cpp features/budget.cpp features/cell_groups.cpp features/column_reader.cpp
  features/encoder.cpp features/features.cpp features/parts.cpp features/pass.cpp
  features/replay.cpp
  features/row_store.cpp features/spellings.cpp features/stored.cpp features/values.cpp
  features/word_bags.cpp
  # From ids to scores and weights
  model/class_weights.cpp model/factors.cpp model/linear.cpp model/metrics.cpp model/model.cpp
  model/residuals.cpp model/scoring.cpp model/sgd.cpp)
hotrow_configure(hotrow_trainer)
target_include_directories(hotrow_trainer PUBLIC ${hotrow_SOURCE_DIR})
target_link_libraries(hotrow_trainer PUBLIC hotrow)
# An exported function of position-independent code cannot be inlined, even in its own file.
set_target_properties(hotrow_trainer PROPERTIES CXX_VISIBILITY_PRESET hidden)
