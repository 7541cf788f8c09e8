# Provides GTest::gtest: the system's, else the distribution's package, else a download.
find_package(GTest CONFIG QUIET)

find_program(APT_GET apt-get)
if(NOT GTest_FOUND AND APT_GET)
  set(unpacked ${hotrow_BINARY_DIR}/googletest)
  if(NOT EXISTS ${unpacked}/usr)
    execute_process(COMMAND ${hotrow_SOURCE_DIR}/scripts/unpack-googletest ${unpacked})
  endif()
  find_package(GTest CONFIG QUIET PATHS ${unpacked}/usr NO_DEFAULT_PATH)
endif()

if(NOT GTest_FOUND)
  include(FetchContent)
  set(BUILD_GMOCK OFF)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest SYSTEM
                       URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz)
  FetchContent_MakeAvailable(googletest)
endif()
