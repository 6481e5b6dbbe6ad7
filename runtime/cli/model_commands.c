#include "cli/commands.h"
#include "infer/export.h"
#include "infer/load.h"

bool export_command(struct session *session) {
    return session_open(session, false) && load_trained(session) &&
           export_model(session, session->options.file, false);
}

bool config_command(struct session *session) {
    fputs(session->program->config, stdout);
    return true;
}
