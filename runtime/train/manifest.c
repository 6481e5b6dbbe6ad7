#include "train/manifest.h"

#include "kernels/kernel.h"
#include "support/hashes.h"

#include <stdlib.h>
#include <string.h>

/* Each is listed under its path from the data's base. */
static bool add_input(json_t *inputs, const char *data_dir, const struct ginc_dataset *dataset,
                      struct error *error) {
    path_list files = {0};
    char *base = join_path(data_dir, "");
    bool ok = list_files(dataset, data_dir, &files, error);
    for (size_t i = 0; ok && i < files.count; i++) {
        const char *path = files.items[i];
        struct digest hash;
        ok = sha256_of_file(path, &hash, error);
        if (ok)
            json_object_set_new(inputs,
                                path + (strncmp(path, base, strlen(base)) ? 0 : strlen(base)),
                                json_string(hash.text));
    }
    free(base);
    free_paths(&files);
    return ok;
}

static bool add_training_inputs(json_t *inputs, struct session *session) {
    bool ok = true;
    for (size_t i = 0; ok && training_set(session->program, i); i++)
        ok = add_input(inputs, session->options.data_dir, training_set(session->program, i),
                       &session->error);
    return ok;
}

char *list_data_hashes(struct session *session, bool wants_training, const struct eval_sets *sets) {
    const struct options *options = &session->options;
    json_t *inputs = json_object(), *hash;
    bool ok = !wants_training || add_training_inputs(inputs, session);
    for (size_t i = 0; ok && i < sets->count; i++)
        ok = add_input(inputs, options->file ? NULL : options->data_dir, &sets->datasets[i],
                       &session->error);
    byte_array text = {0};
    const char *path;
    json_object_foreach(ok ? inputs : NULL, path, hash) {
        append_bytes(&text, json_string_value(hash), json_string_length(hash));
    }
    json_decref(inputs);
    return text.items;
}

static void add_weight_files(json_t *inputs, const struct ginc_pretrained *source) {
    for (size_t i = 0; i < source->file_count; i++) {
        char *name = join_path(source->path, source->files[i].name);
        json_object_set_new(inputs, name, json_string(source->files[i].sha256));
        free(name);
    }
}

/* Hashes JSON text, or its member `key`, in a canonical form, so that layout does not matter. */
static void add_built_in(json_t *inputs, const char *name, const char *text, const char *key) {
    json_t *whole = json_loads(text, 0, NULL);
    char *plain = json_dumps(key ? json_object_get(whole, key) : whole, JSON_SORT_KEYS);
    json_object_set_new(inputs, name, json_string(sha256_of_bytes(plain, strlen(plain)).text));
    free(plain);
    json_decref(whole);
}

static json_t *list_arguments(const struct ginc_argument *rows) {
    json_t *arguments = json_object();
    for (const struct ginc_argument *row = rows; row->path; row++)
        json_object_set_new(arguments, row->path, json_string(row->value));
    return arguments;
}

static const char gemm_prefix[] = "matmul_";

/* The kernel that the program's Cpu.gemm chose. Null for ginc's own in float32. */
static const struct ginc_kernel *find_gemm(const struct ginc_entry *entry) {
    for (size_t i = 0; i < entry->call_count; i++) {
        const struct ginc_call *call = &entry->calls[i];
        const struct ginc_kernel *kernel = call->matmul ? call->matmul : call->kernel;
        if (!strncmp(kernel->name, gemm_prefix, strlen(gemm_prefix)))
            return kernel;
    }
    return NULL;
}

json_t *make_manifest(struct session *session, size_t total_steps) {
    const struct ginc_program *program = session->program;
    const char *data_dir = session->options.data_dir;
    json_t *inputs = json_object();
    bool ok = add_training_inputs(inputs, session);
    for (size_t i = 0; ok && i < program->eval_data_count; i++)
        ok = add_input(inputs, data_dir, &program->eval_data[i], &session->error);
    if (!ok) {
        json_decref(inputs);
        return NULL;
    }
    add_weight_files(inputs, &program->pretrained);
    add_weight_files(inputs, &program->warm_start);
    add_built_in(inputs, "the vocabulary", program->tokenizer.json, "model");
    add_built_in(inputs, "the model's config", program->encoder_config, NULL);

    json_t *arguments = list_arguments(program->arguments);
    struct digest hash;
    struct error ignored; /* a chroot may have no /proc */
    bool has_hash = sha256_of_file("/proc/self/exe", &hash, &ignored) ||
                    sha256_of_file(session->options.name, &hash, &ignored);
    bool is_on_cpu = !program->settings.num_gpus && !program->settings.uses_tpu;
    const struct ginc_kernel *gemm = is_on_cpu ? find_gemm(session->device->entries.forward) : NULL;
    const char *gemm_name = gemm ? gemm->name + strlen(gemm_prefix) : "ginc";
    char library[256] = "";
    if (gemm && gemm->describe_library)
        gemm->describe_library(library, sizeof library);
    return json_pack("{ss ss ss ss* ss* ss* ss* ss? so sI so}", "ginc_version",
                     program->ginc_version, "c_compiler", program->c_compiler, "target",
                     program->march, "gemm", is_on_cpu ? gemm_name : NULL, "gemm_library",
                     *library ? library : NULL, "gpus",
                     program->settings.num_gpus ? session->device->name : NULL, "tpus",
                     program->settings.uses_tpu ? session->device->name : NULL, "program_sha256",
                     has_hash ? hash.text : NULL, "inputs_sha256", inputs, "total_steps",
                     (json_int_t)total_steps, "arguments", arguments);
}

static bool differs(const char *path, const char *before, const char *after) {
    if (before && after && !strcmp(before, after))
        return false;
    say("  %s: %.200s -> %.200s", path, before ? before : "(absent)", after ? after : "(absent)");
    return true;
}

/* Whether the argument belongs to a configurable that has itself been replaced. Such differences
 * are not listed. */
static bool has_other_owner(const json_t *old, const json_t *new, const char *path) {
    const char *dot = strrchr(path, '.');
    size_t length = dot ? (size_t)(dot - path) : 0;
    json_t *before = json_object_getn(old, path, length),
           *after = json_object_getn(new, path, length);
    return before && after && !json_equal(before, after);
}

static bool arguments_differ(const struct ginc_argument *rows, json_t *old, const json_t *new,
                             bool may_change_length, bool is_longer) {
    bool is_other = false;
    for (const struct ginc_argument *row = rows; row->path; row++) {
        const char *before = json_string_value(json_object_get(old, row->path));
        /* A parameter that is newer than the run changes nothing while it has its default.
         * Nor does recording what that run detected each time it started. */
        bool is_allowed = row->on_resume == GINC_NAMES_OUTPUT || (!before && row->is_default) ||
                          (row->is_detected && (!before || !strcmp(before, "None"))) ||
                          (row->on_resume == GINC_SETS_LENGTH && may_change_length) ||
                          (row->on_resume == GINC_FOLLOWS_LENGTH && is_longer);
        is_other |= !is_allowed && !has_other_owner(old, new, row->path) &&
                    differs(row->path, before, row->value);
    }
    const char *path;
    json_t *value;
    json_object_foreach(old, path, value) {
        is_other |= !json_object_get(new, path) && !has_other_owner(old, new, path) &&
                    differs(path, json_string_value(value), NULL);
    }
    return is_other;
}

bool is_other_experiment(const json_t *stored, const struct ginc_argument *arguments) {
    json_t *own = list_arguments(arguments);
    bool is_other =
        arguments_differ(arguments, json_object_get(stored, "arguments"), own, true, true);
    json_decref(own);
    return is_other;
}

static bool inputs_differ(json_t *old, json_t *new) {
    const char *name;
    json_t *hash;
    json_object_foreach(new, name, hash) {
        json_t *before = json_object_get(old, name);
        if (!json_equal(before, hash))
            say("  %s %s", name, before ? "has changed" : "is new");
    }
    json_object_foreach(old, name, hash) {
        if (!json_object_get(new, name))
            say("  %s is gone", name);
    }
    return !json_equal(old, new);
}

enum run_match compare_manifests(struct session *session, const json_t *stored, const json_t *own) {
    json_int_t before = json_integer_value(json_object_get(stored, "total_steps"));
    json_int_t after = json_integer_value(json_object_get(own, "total_steps"));
    json_t *old_inputs = json_object_get(stored, "inputs_sha256");
    json_t *inputs = json_object_get(own, "inputs_sha256");
    const char *reason = NULL;
    if (!json_is_object(json_object_get(stored, "arguments")))
        reason = "a manifest.json that is not ginc's";
    else if (arguments_differ(session->program->arguments, json_object_get(stored, "arguments"),
                              json_object_get(own, "arguments"), after >= before, after > before))
        reason = "another experiment, which differs as shown above";
    else if (inputs_differ(old_inputs, inputs))
        reason = "a run on data that has changed since, as shown above";
    const char *old_gemm = json_string_value(json_object_get(stored, "gemm"));
    const char *gemm = json_string_value(json_object_get(own, "gemm"));
    if (!reason && old_gemm && gemm && strcmp(old_gemm, gemm) != 0)
        say("note: the run had Cpu.gemm = '%.20s', and this program has '%s', which gives other "
            "bits",
            old_gemm, gemm);
    if (!reason)
        return after > before ? LONGER_RUN : SAME_RUN;
    fail(&session->error, "'%s' holds %s", session->options.model_dir, reason);
    return OTHER_RUN;
}

char *stored_string(const json_t *manifest, const char *path) {
    const char *text =
        json_string_value(json_object_get(json_object_get(manifest, "arguments"), path));
    size_t length = text ? strlen(text) : 0;
    return length > 2 && *text == '\'' ? format_string("%.*s", (int)length - 2, text + 1) : NULL;
}
