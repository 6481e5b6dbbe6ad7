# libginc_arrow.so, which reads Parquet and Arrow. Nothing links it; see formats/arrow_module.h.
# Arrow comes from the pyarrow wheel that GINC_PYARROW names, or else from pkg-config.
option(GINC_ARROW "Offer Parquet and Arrow files, if Apache Arrow is found" ON)
set(GINC_PYARROW "" CACHE PATH "The pyarrow folder of an installed wheel")

set(wheel_libraries "")
if(GINC_ARROW AND GINC_PYARROW)
    file(GLOB wheel_libraries CONFIGURE_DEPENDS
        "${GINC_PYARROW}/libarrow.so.*" "${GINC_PYARROW}/libparquet.so.*")
endif()
if(GINC_ARROW AND NOT wheel_libraries)
    pkg_check_modules(PARQUET IMPORTED_TARGET parquet>=21)
endif()
set(folder "${PROJECT_BINARY_DIR}/lib/ginc")
if(NOT GINC_ARROW OR NOT (wheel_libraries OR PARQUET_FOUND))
    message(STATUS "Building without Parquet and Arrow files")
    file(REMOVE "${folder}/libginc_arrow.so")
    return()
endif()

enable_language(CXX)
add_library(ginc_arrow MODULE runtime/formats/arrow/module.cc)
set_target_properties(ginc_arrow PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}" CXX_STANDARD 20
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(ginc_arrow PRIVATE runtime)
target_link_libraries(ginc_arrow PRIVATE PkgConfig::LIBRARIES)
# Arrow has no sanitizers, and its classes must be the same on both sides.
target_compile_options(ginc_arrow PRIVATE -O1 -fno-sanitize=all)
target_compile_definitions(ginc_arrow PRIVATE NDEBUG)
target_link_options(ginc_arrow PRIVATE -fno-sanitize=all LINKER:--as-needed,--no-undefined)
install(TARGETS ginc_arrow DESTINATION lib/ginc COMPONENT arrow)

if(NOT wheel_libraries)
    target_link_libraries(ginc_arrow PRIVATE PkgConfig::PARQUET)
    set_target_properties(ginc_arrow PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    return()
endif()

# The wheel's two libraries need only the system's C++ library. An installation has copies beside
# the module, so it needs no Python and can be moved. The build tree has links there.
target_include_directories(ginc_arrow SYSTEM PRIVATE "${GINC_PYARROW}/include")
target_link_libraries(ginc_arrow PRIVATE ${wheel_libraries})
set_target_properties(ginc_arrow PROPERTIES INSTALL_RPATH "$ORIGIN/arrow"
    BUILD_WITH_INSTALL_RPATH ON)
file(MAKE_DIRECTORY "${folder}/arrow")
foreach(library IN LISTS wheel_libraries)
    get_filename_component(name "${library}" NAME)
    file(CREATE_LINK "${library}" "${folder}/arrow/${name}" SYMBOLIC)
endforeach()
file(GLOB_RECURSE notices "${GINC_PYARROW}-*.dist-info/LICENSE.txt"
    "${GINC_PYARROW}-*.dist-info/NOTICE.txt")
install(FILES ${wheel_libraries} ${notices} DESTINATION lib/ginc/arrow COMPONENT arrow)
