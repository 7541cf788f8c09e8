include(${hotrow_SOURCE_DIR}/cmake/googletest.cmake)

add_executable(hotrow_tests
  main.cpp
  elements.cpp
  support.cpp
  bag_test.cpp
  catch_up_test.cpp
  core_test.cpp
  counter_test.cpp
  focus_test.cpp
  gather_test.cpp
  ngram_test.cpp
  probe_table_test.cpp
  sums_test.cpp
  tables_test.cpp)
hotrow_configure(hotrow_tests)
target_include_directories(hotrow_tests PRIVATE ${hotrow_SOURCE_DIR}/tests)
target_link_libraries(hotrow_tests PRIVATE hotrow GTest::gtest)
# These take longer to optimise than to run.
target_compile_options(hotrow_tests PRIVATE -O1)
set_target_properties(hotrow_tests PROPERTIES UNITY_BUILD ON)

# It replaces the allocator, which a sanitizer does too.
if(NOT HOTROW_SANITIZE AND NOT BUILD_SHARED_LIBS AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_executable(hotrow_failure_tests failure_test.cpp)
  hotrow_configure(hotrow_failure_tests)
  target_link_libraries(hotrow_failure_tests PRIVATE hotrow GTest::gtest)
  target_link_options(hotrow_failure_tests PRIVATE LINKER:--wrap=mmap,--wrap=mprotect)
  add_test(NAME failed_allocations COMMAND hotrow_failure_tests --gtest_brief=1)
  set_tests_properties(failed_allocations PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()

# Sanitized, the largest inputs take minutes. They are for the drivers, so one run of them will do.
set(quick_tests "*")
if(HOTROW_SANITIZE)
  set(quick_tests "-*Thread*:*Many*:*Large*:*Focus.S*:*Magnitude")
endif()

# The emulator's jumps between stacks are known to work on x86-64 only.
if(TARGET hotrow_kernels_avx2)
  add_subdirectory(emulator)
  target_sources(hotrow_tests PRIVATE cuda_test.cpp)
  target_link_libraries(hotrow_tests PRIVATE hotrow_emulated)
  add_test(NAME operators.emulated_gpu
           COMMAND hotrow_tests --gtest_brief=1 --gtest_filter=${quick_tests})
  set_tests_properties(operators.emulated_gpu PROPERTIES TIMEOUT 900
                       ENVIRONMENT "HOTROW_TEST_DEVICE=emulated;OMP_WAIT_POLICY=passive")
  if(HOTROW_SANITIZE)
    set_property(TEST operators.emulated_gpu APPEND PROPERTY ENVIRONMENT
                 HOTROW_CUDA_SEPARATE_SCRATCH=1)
  endif()
endif()

foreach(isa baseline avx2 avx512)
  if(NOT TARGET hotrow_kernels_${isa})
    continue()
  endif()
  add_test(NAME operators.${isa} COMMAND hotrow_tests --gtest_brief=1
           --gtest_filter=$<IF:$<STREQUAL:${isa},baseline>,*,${quick_tests}>)
  # The tests ask for more threads than there may be CPUs, where spinning wastes their time.
  set_tests_properties(operators.${isa} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900
                       ENVIRONMENT "HOTROW_ISA=${isa};OMP_WAIT_POLICY=passive")
  add_test(NAME symbols.${isa}
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
                   "-DOBJECTS=$<TARGET_OBJECTS:hotrow_kernels_${isa}>"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
endforeach()
