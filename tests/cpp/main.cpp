#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "hotrow/context.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const char* wanted = std::getenv("HOTROW_ISA");
  if (wanted != nullptr && hotrow::instruction_set() != wanted) {
    std::cout << "This CPU has no " << wanted << ".\n";
    return kSkipped;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
