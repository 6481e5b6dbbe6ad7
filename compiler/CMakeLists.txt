set(generated "${CMAKE_CURRENT_BINARY_DIR}")
bison_target(parser ../grammar/gin.y "${generated}/gin.tab.c"
    DEFINES_FILE "${generated}/gin.tab.h" COMPILE_FLAGS -Wall)
flex_target(scanner ../grammar/gin.l "${generated}/gin.lex.c")
add_flex_bison_dependency(scanner parser)
set_source_files_properties(${BISON_parser_OUTPUTS} ${FLEX_scanner_OUTPUTS} PROPERTIES
    COMPILE_OPTIONS "-Wno-unused-but-set-variable;-Wno-unused-parameter;-Wno-missing-prototypes")

function(embed symbol folder pattern)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS "${folder}/${pattern}")
    set(script "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
    add_custom_command(OUTPUT "${generated}/${symbol}.c" DEPENDS ${files} "${script}" VERBATIM
        COMMAND "${CMAKE_COMMAND}" -DSYMBOL=${symbol} "-DFOLDER=${folder}" "-DPATTERN=${pattern}"
                "-DOUTPUT=${generated}/${symbol}.c" -P "${script}")
endfunction()
embed(embedded_templates "${PROJECT_SOURCE_DIR}/templates" *)
embed(embedded_presets "${CMAKE_CURRENT_SOURCE_DIR}/presets" *)

list(JOIN GINC_MARCH_LEVELS " " GINC_MARCH_LEVEL_WORDS)
configure_file(support/build_config.h.in support/build_config.h)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "driver/main.c$")
add_library(ginc_compiler STATIC ${sources} ${BISON_parser_OUTPUTS} ${FLEX_scanner_OUTPUTS}
    "${generated}/embedded_templates.c" "${generated}/embedded_presets.c")
target_include_directories(ginc_compiler PUBLIC . "${generated}")
target_link_libraries(ginc_compiler PUBLIC ginc_runtime PkgConfig::PCRE2 ${CMAKE_DL_LIBS})
if(GINC_HAS_CURL)
    target_link_libraries(ginc_compiler PUBLIC PkgConfig::CURL)
endif()
if(GINC_HAS_MSGPACK)
    target_link_libraries(ginc_compiler PUBLIC PkgConfig::MSGPACK)
endif()

add_executable(ginc driver/main.c)
target_link_libraries(ginc PRIVATE ginc_compiler)
set_target_properties(ginc PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(ginc ${GINC_JIT_MODULES})
install(TARGETS ginc DESTINATION bin)

add_executable(print_page ../tools/print_page.c)
target_link_libraries(print_page PRIVATE ginc_compiler)
