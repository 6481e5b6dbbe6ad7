install(FILES ginc.1 DESTINATION share/man/man1)
install(FILES ginc.bash DESTINATION share/bash-completion/completions RENAME ginc)
install(FILES ../README.md ../LICENSE DESTINATION share/doc/ginc)
install(DIRECTORY ../docs ../examples DESTINATION share/doc/ginc USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The ginc maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# ginc links every program that it emits, so it needs the development packages.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc, libc6-dev, libjansson-dev, libutf8proc-dev, libmd-dev")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libopenblas-pthread-dev)
include(CPack)
