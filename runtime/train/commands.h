/* commands.h: the commands that use a run's folder, or several ranks. */
#pragma once

#include "infer/session.h"

bool train_command(struct session *session);
bool eval_command(struct session *session);
bool verify_command(struct session *session);
/* In place of `train`, for a program whose root is T5X's `evaluate` or `infer`. */
bool t5x_script_command(struct session *session);

/* profile_report.c: does nothing without --profile. With a null `run`, it writes no files. */
bool report_profile(struct session *session, const char *run);
