find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# Its own domain keeps our exception translators and settings from other extensions.
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NB_DOMAIN hotrow
  array.cpp
  bags.cpp
  disk_tables.cpp
  dlpack.cpp
  gil.cpp
  growth.cpp
  keys.cpp
  layers.cpp
  module.cpp
  ngram_hasher.cpp
  numpy.cpp
  operators.cpp
  result.cpp
  sharding.cpp
  call_device.cpp
  step.cpp
  tables.cpp
  values.cpp
  vocabulary.cpp)
hotrow_configure(_core)
# The trainer shares the library's threads and memory, and so its extension.
target_sources(_core PRIVATE ../trainer/bindings/features.cpp ../trainer/bindings/model.cpp
                             ../trainer/bindings/records.cpp ../trainer/bindings/text.cpp)
target_include_directories(_core PRIVATE .)
target_link_libraries(_core PRIVATE hotrow hotrow_trainer Python::NumPy)
# The extension exports only its entry point, so its calls into the library are direct.
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
install(TARGETS _core LIBRARY DESTINATION hotrow)
