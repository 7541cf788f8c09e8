set(host api.cpp backend.cpp mailbox.cpp scratch.cpp)
list(TRANSFORM host PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(kernels bag bag_backward catch_up checks copy counter focus gather group ngram quantize sort sum
            update upload)
list(TRANSFORM kernels REPLACE "(.+)" "${CMAKE_CURRENT_SOURCE_DIR}/\\1.cu")
# The tests compile the same files for their emulator.
set_property(GLOBAL PROPERTY HOTROW_CUDA_SOURCES ${host} ${kernels})

if(NOT HOTROW_WITH_CUDA)
  target_sources(hotrow PRIVATE absent.cpp)
  # In an object of its own, which the linker leaves out where the emulator takes its place.
  set_source_files_properties(absent.cpp TARGET_DIRECTORY hotrow
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  return()
endif()

# nvcc spends most of its time on headers, so it gets one file. CMake can do that only from 3.31 on.
list(TRANSFORM kernels REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE includes)
list(JOIN includes "" includes)
file(CONFIGURE OUTPUT kernels.cu CONTENT "${includes}" @ONLY)

add_library(hotrow_cuda OBJECT ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
target_include_directories(hotrow_cuda PRIVATE ${hotrow_SOURCE_DIR}/include ${hotrow_SOURCE_DIR}/src)
# CMake 3.25 does not know C++20 for nvcc. Fused multiply-adds are written out, as on the CPU.
target_compile_options(hotrow_cuda PRIVATE -std=c++20 --fmad=false -lineinfo --threads=0
                       $<$<BOOL:${HOTROW_WERROR}>:--Werror=all-warnings>)
# To turn extensions off, as for C++, it would add -std=c++17.
set_target_properties(hotrow_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF
                      CUDA_EXTENSIONS ${CMAKE_CUDA_EXTENSIONS_DEFAULT})
target_sources(hotrow PRIVATE ${host} $<TARGET_OBJECTS:hotrow_cuda>)
target_link_libraries(hotrow PRIVATE CUDA::cudart_static)
