cmake_minimum_required(VERSION 3.25)
project(hotrow_example LANGUAGES CXX)

find_package(hotrow 0.1 REQUIRED)

foreach(example lookup train)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE hotrow::hotrow)
endforeach()
