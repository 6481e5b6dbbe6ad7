find_package(Boost REQUIRED COMPONENTS context)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The runtime's own host code and kernels, on the emulator in place of NVIDIA's libraries.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/runtime/devices/cuda/kernels/*.cu")
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cc)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
    COMPILE_OPTIONS "-include;device.h;-Wno-unknown-pragmas")
add_library(emulated_gpu STATIC ${kernels} ${emulator})
target_include_directories(emulated_gpu BEFORE PRIVATE emulator)
target_compile_options(emulated_gpu PRIVATE -fno-strict-aliasing
    -fsanitize=alignment -fsanitize-undefined-trap-on-error) # as a GPU would
target_link_libraries(emulated_gpu PUBLIC ginc_gpu_host Boost::context)

add_library(emulated_driver SHARED emulator/driver.c)
target_include_directories(emulated_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(hold_rename MODULE hold_rename.c)
set_target_properties(hold_rename PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
configure_file(emulator/compile.sh.in compile @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

add_library(gpu_kernel_checks OBJECT jobs.c test_attention.c test_kernels.c)
target_link_libraries(gpu_kernel_checks PUBLIC test_support ginc_gpu_host)
add_executable(test_emulated_kernels)
target_link_libraries(test_emulated_kernels PRIVATE gpu_kernel_checks emulated_gpu
    ginc_kernels_generic)
add_test(NAME gpu/kernels_on_the_emulator COMMAND test_emulated_kernels)
add_executable(test_gpu_kernels)
target_link_libraries(test_gpu_kernels PRIVATE gpu_kernel_checks ginc_gpu ginc_kernels_generic)
add_test(NAME gpu/kernels_on_a_real_gpu COMMAND test_gpu_kernels)
set_tests_properties(gpu/kernels_on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)
