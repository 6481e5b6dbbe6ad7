#include "driver/toolchain.h"

#include "formats/arrow_module.h"
#include "library/targets/gpu_count.h"
#include "support/build_config.h"
#include "support/files.h"
#include "support/machine.h"
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct span nowhere;

static void add_words(struct arena *arena, string_list *list, const char *words) {
    while (*(words += strspn(words, " \t"))) {
        size_t length = strcspn(words, " \t");
        PUSH(arena, *list, arena_copy(arena, words, length));
        words += length;
    }
}

bool settle_march(struct diag *diag, struct command_line *line) {
    string_list levels = {0};
    add_words(diag->arena, &levels, GINC_MARCH_LEVELS);
    for (size_t i = 0; i < levels.count; i++) {
        if (line->march ? equal(line->march, levels.items[i]) : machine_supports(levels.items[i])) {
            line->march = levels.items[i];
            return true;
        }
    }
    return diag_error(diag, nowhere, "--march=%s is not among this ginc's levels: %s", line->march,
                      GINC_MARCH_LEVELS);
}

const char *find_prefix(struct diag *diag) {
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0) {
        for (int level = 0; level < 2 && strrchr(path, '/'); level++) {
            *strrchr(path, '/') = '\0';
            if (path_exists(*path ? path : "/", "lib/ginc/libginc_runtime.a"))
                return arena_printf(diag->arena, "%s", path);
        }
    }
    diag_error(diag, nowhere, "cannot find lib/ginc/libginc_runtime.a beside or above ginc");
    return NULL;
}

void offer_modules(struct arena *arena) {
    struct diag quiet = diag_create(arena, NULL);
    const char *prefix = find_prefix(&quiet);
    if (prefix)
        offer_arrow_module(prefix);
}

struct link {
    struct arena *arena;
    const struct command_line *line;
    const char *prefix;
    const char *libraries; /* those that only some programs need */
    bool uses_cuda;
};

/* By a dry run. --version would not tell, as it passes over unknown options. */
static bool takes_option(const char *nvcc, const char *option) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    const char *args[] = {nvcc, option, "--dryrun", "-x", "cu", "-c", "/dev/null", NULL};
    pid_t child;
    int status;
    bool takes = posix_spawnp(&child, nvcc, &actions, NULL, (char *const *)args, environ) == 0 &&
                 waitpid(child, &status, 0) == child && status == 0;
    posix_spawn_file_actions_destroy(&actions);
    return takes;
}

/* A GPU that this nvcc does not know is left to the driver, which compiles the PTX for it. */
static void add_present_gpus(struct arena *arena, string_list *command) {
    int capability;
    for (size_t index = 0; (capability = gpu_capability(index)); index++) {
        const char *option =
            arena_printf(arena, "-gencode=arch=compute_%d,code=sm_%d", capability, capability);
        bool is_new = capability >= OLDEST_CAPABILITY;
        for (size_t i = 0; i < command->count; i++)
            is_new &= !equal(command->items[i], option);
        if (is_new && takes_option(command->items[0], option))
            PUSH(arena, *command, option);
    }
}

/* `source` must end in .cu. As on the CPU, no multiply-add is fused unless it is written so. */
static string_list nvcc_command(const struct link *link, const char *source) {
    struct arena *arena = link->arena;
    const char *chosen = getenv("CUDACXX");
    string_list command = {0};
    PUSH(arena, command,
         chosen && *chosen              ? chosen
         : access(GINC_NVCC, X_OK) == 0 ? GINC_NVCC
                                        : "nvcc");
    /* It makes the same source give the same binary, and changes no result. nvcc has it from 12.9.
     */
    const char *seed = "--frandom-seed=0";
    add_words(arena, &command, takes_option(command.items[0], seed) ? seed : "");
    add_words(arena, &command, "-std=c++17 --fmad=false --threads=0 " GINC_CUDA_ARCHITECTURES);
    add_present_gpus(arena, &command);
    add_words(arena, &command, link->line->debug ? "-lineinfo" : "");
    PUSH(arena, command, arena_printf(arena, "-I%s/include", link->prefix));
    add_words(arena, &command, "-c -o");
    PUSH(arena, command, arena_printf(arena, "%s.o", source));
    PUSH(arena, command, source);
    return command;
}

static string_list compiler_command(const struct link *link, const char *source,
                                    const char *output) {
    struct arena *arena = link->arena;
    const struct command_line *line = link->line;
    const char *cc = getenv("CC");
    string_list command = {0};
    add_words(arena, &command, cc && cc[strspn(cc, " \t")] ? cc : GINC_DEFAULT_CC);
    add_words(arena, &command, line->debug ? "-O0 -g" : "-O2 -pipe");
    /* The first is what the same bits rest on. The rest only let loops vectorise. */
    add_words(arena, &command,
              "-std=c11 -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd "
              "-Wno-pass-failed " GINC_PROGRAM_FLAGS);
    if (!equal(line->march, "generic"))
        PUSH(arena, command, arena_printf(arena, "-march=%s", line->march));
    if (equal(line->march, "x86-64-v4"))
        PUSH(arena, command, "-mprefer-vector-width=512");
    PUSH(arena, command, arena_printf(arena, "-I%s/include", link->prefix));
    PUSH(arena, command, "-o");
    PUSH(arena, command, output);
    add_words(arena, &command, "-x c");
    PUSH(arena, command, source);
    add_words(arena, &command, "-x none");
    if (link->uses_cuda) {
        PUSH(arena, command, arena_printf(arena, "%s.cu.o", output));
        PUSH(arena, command, arena_printf(arena, "%s/lib/ginc/libginc_gpu.a", link->prefix));
    }
    PUSH(arena, command, arena_printf(arena, "%s/lib/ginc/libginc_runtime.a", link->prefix));
    PUSH(arena, command,
         arena_printf(arena, "%s/lib/ginc/libginc_kernels_%s.a", link->prefix, line->march));
    /* A build id would hash the symbols and debug information, which hold paths. */
    add_words(arena, &command, line->debug ? "" : "-s -Wl,--build-id=none");
    add_words(arena, &command, line->is_static ? "-static" : "");
    add_words(arena, &command, "-Wl,--gc-sections,--as-needed");
    add_words(arena, &command, link->libraries);
    if (link->uses_cuda)
        add_words(arena, &command, GINC_CUDA_LIBRARIES);
    add_words(arena, &command,
              "-ljansson -lutf8proc -lcrypto -lz " GINC_OPENMP_LIBRARY " -lm -pthread");
    return command;
}

static void add_shell_word(struct text *out, const char *word) {
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=+,./:";
    bool is_quoted = word[strspn(word, plain)];
    text_add(out, is_quoted ? "'" : "");
    for (; *word; word++)
        text_add_bytes(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    text_add(out, is_quoted ? "'" : "");
}

static void add_command(struct text *out, string_list command) {
    for (size_t i = 0; i < command.count; i++) {
        add_shell_word(out, command.items[i]);
        text_add(out, i + 1 < command.count ? " " : "\n");
    }
}

static void show_command(const struct link *link, const char *c_path, const char *path) {
    struct text out = {.arena = link->arena};
    text_add(&out, "ginc: with the C from --emit=c, this builds the same program:\n");
    if (link->uses_cuda) {
        const char *cuda_path = arena_printf(link->arena, "%s.cu", path);
        add_command(&out, (string_list){(const char *[]){"cp", c_path, cuda_path}, 3});
        add_command(&out, nvcc_command(link, cuda_path));
    }
    add_command(&out, compiler_command(link, c_path, path));
    fputs(out.data, stderr);
}

/* Returns the exit status, or -1 after an error. */
static int run_and_wait(struct diag *diag, const char *const *args, int input, const char *remedy) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input >= 0)
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    int status;
    int error = posix_spawnp(&child, args[0], &actions, &attributes, (char *const *)args, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        diag_error_hint(diag, nowhere, remedy, "cannot run '%s': %s", args[0], strerror(error));
        return -1;
    }
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return diag_error(diag, nowhere, "lost '%s': %s", args[0], strerror(errno)) - 1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* The C goes in through standard input, so that no file's name can reach the binary. */
static int hold_in_memory(struct diag *diag, const char *text) {
    int file = memfd_create("ginc", MFD_CLOEXEC);
    ssize_t length = (ssize_t)strlen(text);
    if (file >= 0 && pwrite(file, text, (size_t)length, 0) == length)
        return file;
    diag_error(diag, nowhere, "cannot hand the C to its compiler: %s", strerror(errno));
    if (file >= 0)
        close(file);
    return -1;
}

static bool keep_c(struct diag *diag, const char *c_path, const char *c_text) {
    static const char banner[] = "/* Generated by ginc";
    char start[sizeof banner] = "";
    FILE *old = fopen(c_path, "re");
    bool is_foreign = old && !(fgets(start, sizeof start, old) && equal(start, banner));
    if (old)
        fclose(old);
    return is_foreign ? diag_error(diag, nowhere, "-g would replace '%s', which ginc did not write",
                                   c_path)
                      : write_text_output(diag, c_path, c_text);
}

static bool compile_cuda(struct diag *diag, const struct link *link, const char *c_text,
                         const char *source) {
    string_list command = nvcc_command(link, source);
    PUSH(diag->arena, command, NULL);
    int status = !write_text_output(diag, source, c_text)
                     ? -1
                     : run_and_wait(diag, command.items, -1,
                                    "install the CUDA toolkit, name its nvcc in CUDACXX, or give "
                                    "--no_cuda");
    unlink(source);
    if (status > 0)
        diag_error_hint(diag, nowhere, "--verbose shows its command",
                        "the CUDA compiler '%s' failed", command.items[0]);
    return status == 0;
}

static bool compile(struct diag *diag, const struct link *link, const char *c_text,
                    const char *c_path, const char *output) {
    bool is_kept = link->line->debug;
    int input = is_kept ? -1 : hold_in_memory(diag, c_text);
    if (is_kept ? !keep_c(diag, c_path, c_text) : input < 0)
        return false;
    string_list command = compiler_command(link, is_kept ? c_path : "-", output);
    PUSH(diag->arena, command, NULL);
    int status = run_and_wait(diag, command.items, input,
                              "install gcc or clang, or name a C compiler in CC");
    if (input >= 0)
        close(input);
    if (status > 0)
        diag_error_hint(diag, nowhere, "--verbose shows its command", "the C compiler '%s' failed",
                        command.items[0]);
    return status == 0;
}

bool link_program(struct diag *diag, const struct command_line *line, const char *c_text,
                  const char *libraries, bool uses_cuda, const char *path) {
    struct link link = {.arena = diag->arena,
                        .line = line,
                        .prefix = find_prefix(diag),
                        .libraries = libraries,
                        .uses_cuda = uses_cuda};
    if (!link.prefix || !check_output_path(diag, path))
        return false;
    if (line->is_static && uses_cuda)
        return diag_error_hint(diag, nowhere, "give --no_cuda, or leave out --static",
                               "--static cannot link CUDA, which loads the driver as it starts");
    if (line->is_static && strstr(libraries, "-lmpi"))
        return diag_error_hint(diag, nowhere, "use OneDevice, or leave out --static",
                               "--static cannot link MPI, which loads its transports as it starts");
    if (line->is_static &&
        (!equal(GINC_OPENMP_LIBRARY, "-lgomp") || !equal(GINC_PROGRAM_FLAGS, "")))
        return diag_error(diag, nowhere,
                          "--static needs a ginc built by gcc, without sanitizers: "
                          "LLVM's OpenMP library has no static form");
    if (line->is_static && strstr(libraries, "-lsentencepiece"))
        return diag_error_hint(
            diag, nowhere, "use a tokenizer.json",
            "--static cannot link libsentencepiece, which systems ship only as a shared library");
    if (line->is_static && is_arrow_module_loaded())
        return diag_error_hint(diag, nowhere, "leave out --static, or save the data as JSON Lines",
                               "--static cannot link Apache Arrow, which reads Parquet and Arrow");
    /* With './', no path can be taken for an option or for a file of options. */
    path = arena_printf(diag->arena, "%s%s", strchr("-@", *path) ? "./" : "", path);
    const char *c_path = arena_printf(diag->arena, "%s.c", path);
    if (line->verbose)
        show_command(&link, c_path, path);

    char *folder = arena_printf(diag->arena, "%s.XXXXXX", path);
    if (!mkdtemp(folder))
        return diag_error(diag, nowhere, "cannot write '%s': %s", path, strerror(errno));
    const char *partial = arena_printf(diag->arena, "%s/train", folder);
    sigset_t stops, before; /* held back until the folder is gone */
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, &before);
    const char *cuda_path = arena_printf(diag->arena, "%s.cu", partial);
    bool ok = (!uses_cuda || compile_cuda(diag, &link, c_text, cuda_path)) &&
              compile(diag, &link, c_text, c_path, partial) &&
              (rename(partial, path) == 0 ||
               diag_error(diag, nowhere, "cannot write '%s': %s", path, strerror(errno)));
    unlink(arena_printf(diag->arena, "%s.o", cuda_path));
    unlink(partial);
    rmdir(folder);
    if (ok)
        remember_arrow_module(link.prefix);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}
