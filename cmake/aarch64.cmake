# Builds for 64-bit Arm on another machine, against the libraries unpacked in GINC_ARM_ROOT.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES GINC_ARM_ROOT)
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${GINC_ARM_ROOT}")
set(ENV{PKG_CONFIG_LIBDIR} "${GINC_ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig")
set(CMAKE_C_FLAGS_INIT
    "-isystem \"${GINC_ARM_ROOT}/usr/include\" -isystem \"${GINC_ARM_ROOT}/usr/include/aarch64-linux-gnu\"")
set(CMAKE_LIBRARY_PATH "${GINC_ARM_ROOT}/usr/lib/aarch64-linux-gnu")
