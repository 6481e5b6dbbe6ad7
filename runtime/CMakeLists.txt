# The build tree is laid out like an installation, so that ginc finds its runtime in either.
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/ginc")
configure_file(include/ginc/program.h "${PROJECT_BINARY_DIR}/include/ginc/program.h" COPYONLY)

# Everything but the kernels is built for any CPU, so a program can say that it is on the wrong one.
file(GLOB sources CONFIGURE_DEPENDS
    data/*.c devices/*.c storage/*.c strategies/*.c support/*.c tasks/*.c tokenizers/*.c training/*.c)
add_library(ginc_runtime STATIC ${sources})
target_include_directories(ginc_runtime PUBLIC . include)
target_link_libraries(ginc_runtime PUBLIC PkgConfig::LIBRARIES m)
target_compile_options(ginc_runtime PRIVATE ${OpenMP_C_FLAGS})
install(TARGETS ginc_runtime DESTINATION lib/ginc)
install(DIRECTORY include/ginc DESTINATION include)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.c)
if(NOT GINC_HAS_OPENBLAS)
    list(FILTER kernel_sources EXCLUDE REGEX openblas)
endif()

function(add_kernels name)
    add_library(${name} STATIC ${kernel_sources})
    target_include_directories(${name} PUBLIC . include)
    target_compile_options(${name} PRIVATE ${ARGN})
    if(GINC_HAS_OPENBLAS)
        target_link_libraries(${name} PUBLIC PkgConfig::OPENBLAS)
    endif()
endfunction()

foreach(level IN LISTS GINC_MARCH_LEVELS)
    if(level STREQUAL generic)
        add_kernels(ginc_kernels_generic -DGINC_PLAIN_LANES=4)
    else()
        add_kernels(ginc_kernels_${level} -march=${level})
    endif()
    install(TARGETS ginc_kernels_${level} DESTINATION lib/ginc)
endforeach()
