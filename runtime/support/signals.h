/* signals.h: SIGTERM, SIGINT and SIGHUP, as requests to save and stop. */
#pragma once

void catch_stop_signals(void);
/* The first that came, or 0. */
int stop_signal(void);
