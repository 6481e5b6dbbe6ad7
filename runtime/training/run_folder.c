#include "training/run_folder.h"

#include "support/files.h"
#include "support/hashes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static const char staging[] = "export.partial";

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

static json_t *make_manifest(struct session *session) {
    const struct ginc_program *program = session->program;
    const char *data_dir = session->options.data_dir;
    json_t *inputs = json_object();
    bool ok = add_input(inputs, data_dir, &program->train_data, &session->error);
    for (size_t i = 0; ok && i < program->eval_data_count; i++)
        ok = add_input(inputs, data_dir, &program->eval_data[i], &session->error);
    if (!ok) {
        json_decref(inputs);
        return NULL;
    }
    for (size_t i = 0; i < program->pretrained.file_count; i++) {
        char *name = join_path(program->pretrained.path, program->pretrained.files[i].name);
        json_object_set_new(inputs, name, json_string(program->pretrained.files[i].sha256));
        free(name);
    }
    struct digest hash;
    struct error ignored; /* a chroot may have no /proc */
    bool has_hash = sha256_of_file("/proc/self/exe", &hash, &ignored) ||
                    sha256_of_file(session->options.name, &hash, &ignored);
    return json_pack("{ss ss ss ss? so}", "ginc_version", program->ginc_version, "c_compiler",
                     program->c_compiler, "target", program->march, "program_sha256",
                     has_hash ? hash.text : NULL, "inputs_sha256", inputs);
}

static bool refuse(const struct run_folder *folder, const char *reason, struct error *error) {
    return fail(error, "'%s' %s; choose another --model_dir, or discard that run with --overwrite",
                folder->path, reason);
}

static bool check_same_run(const struct run_folder *folder, struct session *session,
                           const json_t *manifest) {
    struct error *error = &session->error;
    if (!path_exists(folder->path, "config.gin"))
        return !(path_exists(folder->path, "export") ||
                 path_exists(folder->path, "metrics.jsonl")) ||
               refuse(folder, "holds results but no config.gin", error);
    char *path = join_path(folder->path, "config.gin");
    byte_array config = {0};
    bool ok = read_whole_file(path, SIZE_MAX, &config, error) &&
              (!strcmp(config.items, session->program->config) ||
               refuse(folder, "holds another experiment (ginc --diff shows how)", error));
    free(config.items);
    free(path);
    if (!ok || !path_exists(folder->path, "export"))
        return ok;
    json_t *old = read_json_file(folder->path, "manifest.json", error);
    ok = old && (json_equal(json_object_get(old, "inputs_sha256"),
                            json_object_get(manifest, "inputs_sha256")) ||
                 refuse(folder, "holds a run on data that has changed since", error));
    json_decref(old);
    return ok;
}

/* Removes only what ginc writes, so a folder that holds anything else stays. */
static void remove_export(const char *run, const char *name) {
    static const char *const files[] = {"model.safetensors", "config.json", "tokenizer.json",
                                        "tokenizer_config.json"};
    for (size_t i = 0; i < 2 * (sizeof files / sizeof files[0]); i++) {
        char *path = format_string("%s/%s/%s%s", run, name, files[i / 2], i % 2 ? ".partial" : "");
        unlink(path);
        free(path);
    }
    char *path = join_path(run, name);
    rmdir(path);
    free(path);
}

static bool start_afresh(struct run_folder *folder, struct session *session, json_t *manifest) {
    struct error *error = &session->error;
    remove_export(folder->path, "export");
    if (!write_text_file(folder->path, "config.gin", session->program->config, error) ||
        !write_json_file(folder->path, "manifest.json", json_incref(manifest), error))
        return false;
    char *path = join_path(folder->path, "metrics.jsonl");
    folder->metrics = fopen(path, "we");
    bool ok = folder->metrics || fail_errno(error, "write", path);
    free(path);
    return ok;
}

static bool lock_folder(struct run_folder *folder, struct error *error) {
    folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->lock < 0)
        return fail_errno(error, "open the folder", folder->path);
    /* Some network file systems have no locks, which is no reason not to train. */
    return flock(folder->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           fail(error, "another process is training in '%s'", folder->path);
}

bool run_folder_open(struct run_folder *folder, struct session *session) {
    *folder = (struct run_folder){.path = session->options.model_dir, .lock = -1};
    bool overwrites = session->options.overwrite;
    json_t *manifest = make_manifest(session);
    bool ok = manifest && make_folders(folder->path, &session->error) &&
              lock_folder(folder, &session->error) &&
              (overwrites || check_same_run(folder, session, manifest));
    folder->is_finished =
        ok && !overwrites && path_exists(folder->path, "export/model.safetensors");
    ok = ok && (folder->is_finished || start_afresh(folder, session, manifest));
    json_decref(manifest);
    return ok;
}

void run_folder_close(struct run_folder *folder) {
    if (folder->metrics)
        fclose(folder->metrics);
    if (folder->lock >= 0)
        close(folder->lock);
}

bool run_folder_log(struct run_folder *folder, size_t step, const json_t *values,
                    struct error *error) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    fprintf(folder->metrics, "{\"step\": %zu, \"time\": %lld.%06ld, ", step, (long long)time.tv_sec,
            time.tv_nsec / 1000);
    json_dumpf(values, folder->metrics, JSON_EMBED | JSON_REAL_PRECISION(METRIC_DIGITS));
    fputs("}\n", folder->metrics);
    return fflush(folder->metrics) == 0 ||
           fail_errno(error, "write metrics.jsonl in", folder->path);
}

static bool write_other_exports(const struct run_folder *folder, struct session *session) {
    const struct ginc_settings *settings = &session->program->settings;
    if (settings->export_dir && !export_model(session, settings->export_dir, false))
        return false;
    if (!settings->sub_model_export_name)
        return true;
    char *path = join_path(folder->path, settings->sub_model_export_name);
    bool ok = export_model(session, path, true);
    free(path);
    return ok;
}

bool run_folder_export(struct run_folder *folder, struct session *session) {
    /* export/ comes last, since it marks the run as finished. It is written even if they fail. */
    bool has_others = write_other_exports(folder, session);
    char *partial = join_path(folder->path, staging), *whole = join_path(folder->path, "export");
    /* Where the user keeps files in export/, ours join them, with the weights last. */
    bool ok = path_exists(NULL, whole) ? export_model(session, whole, false)
                                       : export_model(session, partial, false) &&
                                             rename_durably(partial, whole, &session->error);
    remove_export(folder->path, staging);
    free(partial);
    free(whole);
    return ok && has_others;
}
