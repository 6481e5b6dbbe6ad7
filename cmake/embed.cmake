# Writes OUTPUT, a C file that defines SYMBOL as the list of the files under FOLDER that match PATTERN.
file(GLOB_RECURSE names RELATIVE "${FOLDER}" "${FOLDER}/${PATTERN}")
list(SORT names)
set(rows "")
foreach(name IN LISTS names)
    file(READ "${FOLDER}/${name}" hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND rows "    {\"${name}\", \"${escaped}\"},\n")
endforeach()
file(WRITE "${OUTPUT}"
    "#include \"support/embedded.h\"\n\nconst struct embedded_file ${SYMBOL}[] = {\n${rows}    {0},\n};\n")
