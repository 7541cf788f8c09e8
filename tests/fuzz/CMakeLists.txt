# Only the replay under AddressSanitizer is built unless it is asked for by name.
function(hotrow_add_fuzzing target)
  hotrow_configure(${target})
  target_include_directories(${target} PRIVATE ${hotrow_SOURCE_DIR}/tests)
  target_link_libraries(${target} PUBLIC hotrow_trainer ${ARGN})
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON UNITY_BUILD ON)
  if(NOT HOTROW_FUZZ)
    target_compile_options(${target} PRIVATE -O0) # They take longer to optimise than to run.
  endif()
endfunction()

add_library(hotrow_fuzz_support STATIC ../cpp/elements.cpp arrow_text.cpp input.cpp learner.cpp)
hotrow_add_fuzzing(hotrow_fuzz_support)

add_library(hotrow_fuzz_targets STATIC array.cpp bags.cpp batches.cpp cells.cpp disk.cpp model.cpp
            operators.cpp records.cpp tables.cpp vocabulary.cpp)
hotrow_add_fuzzing(hotrow_fuzz_targets hotrow_fuzz_support)

add_executable(hotrow_replay replay.cpp)
hotrow_add_fuzzing(hotrow_replay hotrow_fuzz_targets)
if(HOTROW_SANITIZE MATCHES address)
  set_target_properties(hotrow_replay PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME fuzz.replay COMMAND hotrow_replay ${CMAKE_CURRENT_SOURCE_DIR}/findings)
  set_tests_properties(fuzz.replay PROPERTIES TIMEOUT 900 ENVIRONMENT OMP_NUM_THREADS=1)
endif()

add_executable(hotrow_fuzz libfuzzer.cpp)
hotrow_add_fuzzing(hotrow_fuzz hotrow_fuzz_targets)
target_link_options(hotrow_fuzz PRIVATE -fsanitize=fuzzer)
