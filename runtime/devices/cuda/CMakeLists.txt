file(GLOB sources CONFIGURE_DEPENDS *.c "${PROJECT_SOURCE_DIR}/runtime/strategies/nccl/*.c")
if(NOT GINC_HAS_NCCL)
    list(FILTER sources EXCLUDE REGEX "nccl/")
endif()
if(NOT GINC_HAS_NCCL OR NOT GINC_HAS_MPI)
    list(FILTER sources EXCLUDE REGEX "multi_worker.c$")
endif()
add_library(ginc_gpu_host OBJECT ${sources})
target_link_libraries(ginc_gpu_host PUBLIC ginc_runtime)
target_include_directories(ginc_gpu_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
    $<$<BOOL:${GINC_HAS_NCCL}>:${NCCL_INCLUDE_DIR}> PRIVATE ${MPI_INCLUDE_DIRS})
target_compile_options(ginc_gpu_host PRIVATE ${OpenMP_C_FLAGS})

# nvcc is called by hand, since the project's warnings and flags are the C compiler's.
set(runtime "${PROJECT_SOURCE_DIR}/runtime")
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
set(objects "")
foreach(source IN LISTS kernels)
    get_filename_component(name "${source}" NAME)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
        COMMAND_EXPAND_LISTS
        COMMAND "${GINC_NVCC}" -std=c++17 -O2 -Xcompiler=-fPIC,-fvisibility=hidden
                ${GINC_CUDA_ARCHITECTURES}
                $<$<BOOL:${GINC_WERROR}>:-Werror=all-warnings> "-I${runtime}" "-I${runtime}/include"
                -MD -MF "${object}.d" -c "${source}" -o "${object}")
    list(APPEND objects "${object}")
endforeach()

add_library(ginc_gpu STATIC ${objects})
target_link_libraries(ginc_gpu PUBLIC ginc_gpu_host CUDA::cublasLt CUDA::cudart_static)
set_target_properties(ginc_gpu PROPERTIES LINKER_LANGUAGE CXX)
install(TARGETS ginc_gpu DESTINATION lib/ginc)
