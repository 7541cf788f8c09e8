cmake_minimum_required(VERSION 3.25.1) # 3.25.0 fails to load some CUDA toolkits.
project(hotrow VERSION 0.1.0 LANGUAGES CXX)

option(HOTROW_PYTHON "Build the Python extension" OFF)
option(HOTROW_BUNDLE_OPENMP "Install GCC's OpenMP with the Python extension" OFF)
option(HOTROW_TESTS "Build the C++ tests" OFF)
option(HOTROW_FUZZ "Build the libFuzzer targets, with Clang" OFF)
set(HOTROW_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO where nvcc is found")
option(HOTROW_WERROR "Treat warnings as errors" OFF)
set(HOTROW_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A unity build, which the checks use for speed, makes one unit of a whole target.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(HOTROW_SANITIZE)
  add_compile_options(-fsanitize=${HOTROW_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HOTROW_SANITIZE})
endif()
if(HOTROW_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS)
endif()

# What every target of ours is compiled with.
function(hotrow_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${hotrow_SOURCE_DIR}/include
                                               ${hotrow_SOURCE_DIR}/src)
  # Fused multiply-adds are written out, so that the compiler cannot change a result.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -ffp-contract=off
                         -fno-math-errno $<$<BOOL:${HOTROW_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # In a unity build, it takes each source for a header.
    target_compile_options(${target} PRIVATE
                           $<$<BOOL:$<TARGET_PROPERTY:UNITY_BUILD>>:-Wno-subobject-linkage>)
  endif()
endfunction()

find_package(OpenMP COMPONENTS CXX)
include(cmake/cuda.cmake)
add_subdirectory(src)
add_subdirectory(trainer EXCLUDE_FROM_ALL)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME cpp)
include(cmake/install.cmake)

if(HOTROW_PYTHON)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python) # all that a wheel takes
  add_subdirectory(bindings)
  if(HOTROW_BUNDLE_OPENMP)
    include(cmake/bundle-openmp.cmake)
  endif()
endif()

if(HOTROW_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(HOTROW_TESTS OR HOTROW_FUZZ)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/races)
endif()
