# Puts libgomp into the wheel under its own name, where auditwheel would rename it. A process loads
# one library of a name, so torch and the extension share whichever comes first. If that is left to
# the extension, it takes torch's.
if(NOT OpenMP_gomp_LIBRARY)
  message(FATAL_ERROR "HOTROW_BUNDLE_OPENMP needs GCC with its OpenMP.")
endif()
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libgomp.so.1
                OUTPUT_VARIABLE libgomp OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${libgomp} libgomp)
install(PROGRAMS ${libgomp} DESTINATION hotrow.libs RENAME libgomp.so.1)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/../torch/lib;$ORIGIN/../hotrow.libs")
