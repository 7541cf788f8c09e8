# The linker keeps one copy of each inline function. If a kernel object shared one with other code,
# a CPU without AVX-512 could be handed the AVX-512 copy. So every symbol must name its own ISA.
execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${OBJECTS}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [A-Za-z] [^\n]+" symbols "${listing}")
if(NOT symbols)
  message(FATAL_ERROR "nm lists no symbol in ${OBJECTS}")
endif()

list(FILTER symbols EXCLUDE REGEX "hotrow::cpu::${ISA}::|6hotrow3cpu[0-9]+${ISA}")
list(FILTER symbols EXCLUDE REGEX "__gxx_personality_v0|__clang_call_terminate")
if(symbols)
  list(JOIN symbols "\n  " strays)
  message(FATAL_ERROR "Symbols outside hotrow::cpu::${ISA}:\n  ${strays}")
endif()
