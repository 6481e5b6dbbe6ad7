#include "pretrained/hub.h"

#include "pretrained/hub_requests.h"
#include "storage/hub_cache.h"
#include "support/files.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Such as CACHE/models--a--b/blobs/NAME. */
static const char *cache_path(const struct hub_model *model, const char *kind, const char *name) {
    return arena_printf(model->diag->arena, "%s/%s/%s/%s", hub_keep(model, hub_cache_folder()),
                        hub_keep(model, hub_folder_name(model->repository)), kind, name);
}

static bool make_parent(const struct hub_model *model, const char *path, struct error *error) {
    return make_folders(arena_copy(model->diag->arena, path, (size_t)(strrchr(path, '/') - path)),
                        error);
}

bool is_hub_id(const char *text) {
    const char *slash = strchr(text, '/');
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_.", *c) && c != slash)
            return false;
    return isalnum((unsigned char)*text) && !(slash && !isalnum((unsigned char)slash[1])) &&
           !strstr(text, "..") && !strstr(text, "--");
}

/* The cache is only a help here, so a read-only one is no error. */
static void write_note(const struct hub_model *model, const char *path, const char *text) {
    struct error ignored;
    const char *old = hub_read_word(model, path),
               *partial = arena_printf(model->diag->arena, "%s.%d.incomplete", path, (int)getpid());
    if (!(old && equal(old, text)) && make_parent(model, path, &ignored) &&
        write_text_file(NULL, partial, text, &ignored))
        rename(partial, path);
}

/* As for huggingface_hub, only the hub's word that something does not exist overrules the cache. */
static bool leaves_it_to_the_cache(const struct http_reply *reply) {
    return (reply->status == 0 || reply->status >= 400) &&
           !has_error_code(reply, "RevisionNotFound") && !has_error_code(reply, "EntryNotFound");
}

static void go_offline(struct hub_model *model, const struct http_reply *reply) {
    if (!model->is_offline)
        diag_warning(model->diag, model->span, NULL, "using the cached '%s', since %s",
                     model->repository, describe_reply(model, reply));
    model->is_offline = true;
}

static bool find_commit(struct hub_model *model, const char *revision) {
    const char *note = cache_path(model, "refs", revision), *known = hub_read_word(model, note);
    struct http_reply reply =
        model->is_offline ? (struct http_reply){0} : hub_ask(model, revision, "config.json");
    if (leaves_it_to_the_cache(&reply) && is_hex(known, 40)) {
        go_offline(model, &reply);
        return (model->commit = known);
    }
    if (model->is_offline)
        return diag_error(
            model->diag, model->span,
            "'%s' is not in the cache, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set",
            model->repository);
    if (reply.status < 200 || reply.status >= 400)
        return report_reply(model, &reply, revision, "config.json");
    model->commit = reply_header(&reply, "x-repo-commit");
    if (!is_hex(model->commit, 40))
        return diag_error(model->diag, model->span,
                          "%s did not say which commit '%s' is; is HF_ENDPOINT a model hub?",
                          hub_endpoint(model), revision);
    write_note(model, note, model->commit);
    return true;
}

bool hub_resolve(struct hub_model *model, const char *revision) {
    model->is_offline = is_hub_switched_off();
    if (!*revision || strstr(revision, "..") || *revision == '/')
        return diag_error(model->diag, model->span, "'%s' cannot be a revision", revision);
    if (is_hex(revision, 40))
        model->commit = revision;
    else if (!find_commit(model, revision))
        return false;
    model->folder = hub_keep(model, hub_snapshot_folder(model->repository, model->commit));
    return true;
}

/* Under the lock that huggingface_hub takes for the same blob. */
static bool add_blob(const struct hub_model *model, struct blob wanted) {
    struct arena *arena = model->diag->arena;
    const char *hash = wanted.etag;
    const char *blob = cache_path(model, "blobs", hash);
    const char *lock_path =
        arena_printf(arena, "%s/.locks/%s/%s.lock", hub_keep(model, hub_cache_folder()),
                     hub_keep(model, hub_folder_name(model->repository)), hash);
    struct error error;
    if (!make_parent(model, blob, &error) || !make_parent(model, lock_path, &error))
        return diag_error(model->diag, model->span, "%s", error.text);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    flock(lock, LOCK_EX); /* without it, two processes only do the work twice */
    bool ok = path_exists(NULL, blob) || hub_download(model, wanted, blob);
    if (lock >= 0)
        close(lock);
    return ok;
}

static bool link_blob(const struct hub_model *model, const char *name, const char *hash) {
    struct text target = {.arena = model->diag->arena};
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        text_add(&target, "../");
    text_printf(&target, "../../blobs/%s", hash);
    const char *link = arena_printf(target.arena, "%s/%s", model->folder, name);
    struct error error;
    bool ok =
        make_parent(model, link, &error) &&
        (symlink(target.data, link) == 0 || errno == EEXIST || fail_errno(&error, "link", link));
    return ok || diag_error(model->diag, model->span, "%s", error.text);
}

enum fetch_result hub_fetch(struct hub_model *model, const char *name) {
    const char *absence = cache_path(
        model, ".no_exist", arena_printf(model->diag->arena, "%s/%s", model->commit, name));
    if (path_exists(model->folder, name))
        return FETCH_FOUND;
    if (path_exists(NULL, absence))
        return FETCH_ABSENT;
    struct http_reply reply =
        model->is_offline ? (struct http_reply){0} : hub_ask(model, model->commit, name);
    if ((reply.status == 401 || reply.status == 403) && path_exists(model->folder, "config.json"))
        go_offline(model, &reply);
    if (model->is_offline && equal(name, "tokenizer_config.json"))
        diag_warning(
            model->diag, model->span, NULL,
            "the cache does not say whether '%s' has a %s, so the tokenizer gets its defaults",
            model->repository, name);
    if (model->is_offline)
        return FETCH_ABSENT;
    /* A mirror may not say what it is that it lacks, but any model has a config. The cache keeps a
     * note of absence for good, so that needs the hub's own word. */
    if (reply.status == 404 && !equal(name, "config.json") &&
        (has_error_code(&reply, "EntryNotFound") || !reply_header(&reply, "x-error-code"))) {
        if (has_error_code(&reply, "EntryNotFound"))
            write_note(model, absence, "");
        return FETCH_ABSENT;
    }
    struct blob blob = blob_in(model, &reply, name);
    const char *hash = blob.etag;
    if (reply.status < 200 || reply.status >= 400)
        report_reply(model, &reply, model->commit, name);
    else if (!hash)
        diag_error(model->diag, model->span, "the hub gave no usable ETag for %s of '%s'", name,
                   model->repository);
    else if (add_blob(model, blob) && link_blob(model, name, hash))
        return FETCH_FOUND;
    return FETCH_FAILED;
}

bool hub_has(struct hub_model *model, const char *name) {
    if (path_exists(model->folder, name) || model->is_offline)
        return path_exists(model->folder, name);
    long status = hub_ask(model, model->commit, name).status;
    return status >= 200 && status < 400;
}
