# Behind the `hotrow` command. Private: it is not installed with the C++ package.
add_library(hotrow_trainer STATIC
  bucket_bags.cpp buckets.cpp cells.cpp encoder.cpp features.cpp kinds.cpp metrics.cpp model.cpp
  records.cpp row_store.cpp shuffler.cpp state.cpp text_batch.cpp trainer.cpp)
target_sources(hotrow_trainer PRIVATE column_scans.cpp record_reader.cpp)
hotrow_configure(hotrow_trainer)
target_link_libraries(hotrow_trainer PUBLIC hotrow)
# An exported function of position-independent code cannot be inlined, even in its own file.
set_target_properties(hotrow_trainer PROPERTIES CXX_VISIBILITY_PRESET hidden)
