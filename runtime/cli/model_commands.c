#include "cli/commands.h"
#include "infer/export.h"
#include "infer/generate.h"
#include "infer/load.h"

#include <stdlib.h>
#include <string.h>

bool generate_command(struct session *session) {
    if (program_task(session->program)->kind != &ginc_causal_lm)
        return fail(&session->error, "generate needs a program whose task is CausalLM");
    if (!session_open(session, false) || !load_trained(session))
        return false;
    byte_array prompt = {0};
    const char *given = session->options.file;
    append_bytes(&prompt, given, given ? strlen(given) : 0);
    bool ok = given || read_whole_file("/dev/stdin", MAX_RECORD_BYTES, &prompt, &session->error);
    if (ok) {
        prompt.count -= !given && prompt.count && prompt.items[prompt.count - 1] == '\n';
        fwrite(prompt.items, 1, prompt.count, stdout);
        ok = generate_text(session, &session->options.sampling, prompt.items, prompt.count, stdout);
        putchar('\n');
    }
    free(prompt.items);
    return ok;
}

bool export_command(struct session *session) {
    return session_open(session, false) && load_trained(session) &&
           export_model(session, session->options.file, false);
}

bool config_command(struct session *session) {
    fputs(session->program->config, stdout);
    return true;
}
