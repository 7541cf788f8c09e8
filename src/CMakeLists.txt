find_package(Threads REQUIRED)

add_library(hotrow
  backend/backend.cpp
  backend/cpu/bag.cpp
  backend/cpu/copy.cpp
  backend/cpu/counter.cpp
  backend/cpu/dispatch.cpp
  backend/cpu/focus.cpp
  backend/cpu/gather.cpp
  backend/cpu/grouper.cpp
  backend/cpu/long_sum.cpp
  backend/cpu/merge.cpp
  backend/cpu/ngram.cpp
  backend/cpu/quantize.cpp
  backend/cpu/row_tasks.cpp
  backend/cpu/scan.cpp
  backend/cpu/sorted_groups.cpp
  backend/cpu/bag_backward.cpp
  backend/cpu/sum.cpp
  backend/cpu/update.cpp
  backend/fault.cpp
  common/dtype.cpp
  common/hash.cpp
  common/shape.cpp
  ops/bag_batch.cpp
  ops/checks.cpp
  ops/embedding_bag.cpp
  ops/gpu_history.cpp
  ops/history.cpp
  ops/index_select.cpp
  ops/lookup_table.cpp
  ops/ngram.cpp
  ops/ngram_hasher.cpp
  ops/position_table.cpp
  ops/quantized.cpp
  ops/rowwise_adagrad.cpp
  ops/rowwise_counter.cpp
  ops/similarity_focus.cpp
  ops/sparse_gradient.cpp
  ops/sparse_rows.cpp
  ops/stale_rows.cpp
  runtime/cpu_quota.cpp
  runtime/interrupt.cpp
  runtime/isa.cpp
  runtime/lock.cpp
  runtime/memory.cpp
  runtime/parallel.cpp
  runtime/version.cpp
  sharding/routes.cpp
  sharding/stacks.cpp
  tables/caller_tables.cpp
  tables/disk/commit.cpp
  tables/disk/disk_tables.cpp
  tables/disk/file.cpp
  tables/disk/first_rows.cpp
  tables/disk/prefetcher.cpp
  tables/disk/row_cache.cpp
  tables/disk/row_log.cpp
  tables/disk/store.cpp
  tables/keyed_rows.cpp
  tables/mapped_rows.cpp
  tables/normal_rows.cpp
  tables/options.cpp
  tables/row_array.cpp
  tables/tables.cpp
  tables/update.cpp
  tables/vocabulary/core.cpp
  tables/vocabulary/eviction_queue.cpp
  tables/vocabulary/key_batch.cpp
  tables/vocabulary/key_map.cpp
  tables/vocabulary/key_span.cpp
  tables/vocabulary/vocabulary.cpp
  tables/vocabulary/waiting_room.cpp)
add_library(hotrow::hotrow ALIAS hotrow)
hotrow_configure(hotrow)
# Otherwise position-independent code cannot inline its own exported functions.
target_compile_options(hotrow PRIVATE $<$<NOT:$<PLATFORM_ID:Darwin>>:-fno-semantic-interposition>)
target_include_directories(hotrow PUBLIC $<BUILD_INTERFACE:${hotrow_SOURCE_DIR}/include>)
target_link_libraries(hotrow PRIVATE Threads::Threads)
if(OpenMP_CXX_FOUND)
  target_link_libraries(hotrow PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "hotrow: there is no OpenMP, so every call will run on one thread")
endif()
set_source_files_properties(runtime/version.cpp PROPERTIES
                            COMPILE_DEFINITIONS HOTROW_VERSION="${PROJECT_VERSION}")

add_subdirectory(backend/cuda)

# The same kernels, compiled once for each instruction set, each in a namespace of its own.
function(hotrow_add_kernels isa)
  set(kernels add bag bag_grad catch_up counter focus gather ngram quantize scan sum table
              token_hash update)
  list(TRANSFORM kernels REPLACE "(.+)" "backend/cpu/kernels/\\1.cpp")
  add_library(hotrow_kernels_${isa} OBJECT ${kernels})
  hotrow_configure(hotrow_kernels_${isa})
  target_compile_definitions(hotrow_kernels_${isa} PRIVATE HOTROW_ISA=${isa})
  # Functions that pass wide vectors are always inlined, so their ABI does not matter.
  target_compile_options(hotrow_kernels_${isa} PRIVATE -fno-exceptions -Wno-psabi ${ARGN})
  if(HOTROW_SANITIZE)
    # Instrumented kernels are slow to optimise, and the tests spend little of their time in them.
    target_compile_options(hotrow_kernels_${isa} PRIVATE -O0)
  endif()
  target_sources(hotrow PRIVATE $<TARGET_OBJECTS:hotrow_kernels_${isa}>)
endfunction()

hotrow_add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  hotrow_add_kernels(avx2 -march=x86-64-v3)
  hotrow_add_kernels(avx512 -march=x86-64-v4 -mprefer-vector-width=512)
endif()
