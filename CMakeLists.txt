cmake_minimum_required(VERSION 3.20)
project(tailsgd VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(TAILSGD_LEVELS "${all_levels}" CACHE STRING "Instruction sets to build kernels for, lowest first")
option(TAILSGD_PYTHON "Build the Python extension instead of the C++ library" OFF)
option(TAILSGD_CHECKS "Build check_engine, which tests the engine without Python" OFF)
option(TAILSGD_BENCHMARKS "Build bench_engine, which needs Google Benchmark" OFF)
option(TAILSGD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could inline one instruction set's code into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
find_package(Threads REQUIRED)

# Neither errno nor floating-point traps are used, and promising so lets branches and square roots
# vectorise. Unlike -ffast-math, it changes no value.
add_compile_options(-Wall -Wextra -fno-math-errno -fno-trapping-math
                    $<$<BOOL:${TAILSGD_WERROR}>:-Werror>)
include_directories(cpp)
if(TAILSGD_PYTHON)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()

file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS cpp/tailsgd/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpp/tailsgd/kernels/*.cpp)
list(REMOVE_ITEM common_sources ${kernel_sources})

# The linker keeps the first copy of an inline function that it meets. Objects are listed lowest
# level first, so the copy that a level calls never needs a higher one.
add_library(tailsgd_common OBJECT ${common_sources})
set(engine_objects $<TARGET_OBJECTS:tailsgd_common>)
set(avx2_flags -mavx2 -mfma -mbmi -mbmi2)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
# The solvers' files are compiled as one, since their headers take longer than they do.
file(GLOB solver_sources cpp/tailsgd/kernels/solvers/*.cpp)
set_source_files_properties(${solver_sources} PROPERTIES UNITY_GROUP solvers)
foreach(level IN LISTS TAILSGD_LEVELS)
  add_library(tailsgd_${level} OBJECT ${kernel_sources})
  set_target_properties(tailsgd_${level} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(tailsgd_${level} PRIVATE ${${level}_flags})
  target_compile_definitions(tailsgd_${level} PRIVATE TAILSGD_LEVEL=${level})
  string(TOUPPER ${level} upper)
  list(APPEND built_levels TAILSGD_HAS_${upper})
  list(APPEND engine_objects $<TARGET_OBJECTS:tailsgd_${level}>)
endforeach()
add_compile_definitions(${built_levels})

if(TAILSGD_PYTHON)
  find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  add_library(tailsgd_bindings OBJECT ${binding_sources})
  target_link_libraries(tailsgd_bindings PRIVATE pybind11::module)
  # They only translate, and most of their build time is pybind11's headers.
  target_compile_options(tailsgd_bindings PRIVATE -O1)
  set_target_properties(tailsgd_bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  pybind11_add_module(_core NO_EXTRAS $<TARGET_OBJECTS:tailsgd_bindings> ${engine_objects})
  target_link_libraries(_core PRIVATE Threads::Threads)
  install(TARGETS _core DESTINATION tailsgd COMPONENT python)
else()
  # Shared, because a static archive would let the user's linker reorder the objects.
  add_library(tailsgd SHARED ${engine_objects})
  add_library(tailsgd::tailsgd ALIAS tailsgd)
  target_compile_features(tailsgd PUBLIC cxx_std_20)
  target_compile_definitions(tailsgd INTERFACE ${built_levels})  # for dispatch()
  target_include_directories(tailsgd INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp>
                                               $<INSTALL_INTERFACE:include>)
  target_link_libraries(tailsgd PRIVATE Threads::Threads)
  install(TARGETS tailsgd EXPORT tailsgd)
  install(EXPORT tailsgd FILE tailsgdConfig.cmake NAMESPACE tailsgd:: DESTINATION lib/cmake/tailsgd)
  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(tailsgdConfigVersion.cmake COMPATIBILITY SameMinorVersion)
  install(FILES ${PROJECT_BINARY_DIR}/tailsgdConfigVersion.cmake DESTINATION lib/cmake/tailsgd)
  install(DIRECTORY cpp/tailsgd DESTINATION include FILES_MATCHING PATTERN "*.hpp"
          PATTERN kernels EXCLUDE)
endif()

if(TAILSGD_CHECKS)
  add_executable(check_engine cpp/checks/engine.cpp ${engine_objects})
  target_link_libraries(check_engine PRIVATE Threads::Threads)
endif()

if(TAILSGD_BENCHMARKS)
  find_package(benchmark REQUIRED)
  add_executable(bench_engine bench/engine.cpp ${engine_objects})
  target_link_libraries(bench_engine PRIVATE benchmark::benchmark Threads::Threads)
endif()
