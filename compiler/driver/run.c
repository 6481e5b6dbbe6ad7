/* --run: compiles a program, and starts it. */
#include "driver/pipeline.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct span nowhere;

/* Returns the open program, or -1. It is kept as `name` only with -o or -g. */
static int build_and_open(const struct build *build, const char *name) {
    struct arena *arena = build->diag->arena;
    const char *base = getenv("TMPDIR");
    char *folder = arena_printf(arena, "%s/ginc.XXXXXX", base && *base ? base : "/tmp");
    bool is_kept = build->line->output || build->line->debug;
    if (!is_kept && !mkdtemp(folder))
        return diag_error(build->diag, nowhere, "cannot create '%s': %s", folder, strerror(errno)) -
               1;
    const char *path = is_kept ? name : arena_printf(arena, "%s/train", folder);
    bool ok = build_binary(build, path);
    int program = ok ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (ok && program < 0)
        diag_error(build->diag, nowhere, "cannot run '%s': %s", path, strerror(errno));
    if (!is_kept) {
        unlink(path);
        rmdir(folder);
    }
    return program;
}

static char *const *list_arguments(const struct build *build, const char *name) {
    const string_list *given = &build->line->program_args;
    const char **args = NEW_ARRAY(build->diag->arena, const char *, given->count + 2);
    args[0] = name;
    for (size_t i = 0; i < given->count; i++)
        args[i + 1] = given->items[i];
    return (char *const *)args;
}

bool become_program(const struct build *build, const char *name) {
    int program = build_and_open(build, name);
    if (program < 0)
        return false;
    fexecve(program, list_arguments(build, name), environ);
    return diag_error(build->diag, nowhere, "cannot run '%s': %s", name, strerror(errno));
}

static volatile sig_atomic_t running, passed_on;

static void pass_on(int number) {
    passed_on = number;
    kill(running, number);
}

int run_program(const struct build *build, const char *name) {
    int program = build_and_open(build, name), status;
    if (program < 0)
        return EXIT_FAILURE;
    char *const *args = list_arguments(build, name);
    pid_t child = fork();
    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        fexecve(program, args, environ);
        _exit(EXIT_FAILURE);
    }
    close(program);
    if (child < 0)
        return !diag_error(build->diag, nowhere, "cannot run '%s': %s", name, strerror(errno));
    /* The program must get the chance to save. */
    struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART}, before[2];
    running = child;
    sigaction(SIGINT, &action, &before[0]);
    sigaction(SIGTERM, &action, &before[1]);
    bool has_ended = waitpid(child, &status, 0) == child;
    sigaction(SIGINT, &before[0], NULL);
    sigaction(SIGTERM, &before[1], NULL);
    return passed_on                        ? 128 + passed_on
           : has_ended && WIFEXITED(status) ? WEXITSTATUS(status)
                                            : EXIT_FAILURE;
}
