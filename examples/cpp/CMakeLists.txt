cmake_minimum_required(VERSION 3.25)
project(hotrow_example LANGUAGES CXX)

find_package(hotrow 0.1 REQUIRED)

add_executable(lookup lookup.cpp)
target_link_libraries(lookup PRIVATE hotrow::hotrow)
