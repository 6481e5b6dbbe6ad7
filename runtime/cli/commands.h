/* commands.h: the commands that need no training code. train/commands.h has the others. */
#pragma once

#include "infer/session.h"

/* row_commands.c */
bool predict_command(struct session *session);
bool tokenize_command(struct session *session);

/* model_commands.c */
bool generate_command(struct session *session);
bool export_command(struct session *session);
bool config_command(struct session *session);
