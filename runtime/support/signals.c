#include "support/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_int caught;

static void note(int number) {
    atomic_compare_exchange_strong(&caught, &(int){0}, number);
}

void catch_stop_signals(void) {
    struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN); /* Ctrl-C also ends a `| tee`, and the run must still save */
}

int stop_signal(void) {
    return atomic_load(&caught);
}
