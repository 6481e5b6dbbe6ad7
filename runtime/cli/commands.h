/* commands.h: the commands that need no training code. train/commands.h has the others. */
#pragma once

#include "infer/session.h"

/* predict_command.c */
/* Refuses, by name, an option that the task or the input cannot honour. */
bool check_predict_options(struct session *session);
bool predict_command(struct session *session);

/* row_commands.c */
bool tokenize_command(struct session *session);
bool reads_standard_input(const struct options *options);
/* The rows of the command's file, or else of standard input. */
struct row_reader *open_input_rows(struct session *session, struct row_request request);
bool flush_output(struct session *session);

/* model_commands.c */
bool generate_command(struct session *session);
bool export_command(struct session *session);
bool config_command(struct session *session);
/* The template that an encoder-decoder's lines of text go into, or null. It tells the user. */
const char *template_for_lines(const struct session *session);
