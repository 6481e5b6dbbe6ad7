#include "pretrained/hub.h"

#include "pretrained/http.h"
#include "storage/hub_cache.h"
#include "support/files.h"
#include "support/hashes.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { ATTEMPTS = 5, MOST_REDIRECTS = 10, LONGEST_WAIT_SECONDS = 300 };

static const char *keep(const struct hub_model *model, char *allocated) {
    const char *kept = arena_printf(model->diag->arena, "%s", allocated);
    free(allocated);
    return kept;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *endpoint(const struct hub_model *model) {
    const char *url = setting("HF_ENDPOINT") ? setting("HF_ENDPOINT") : "https://huggingface.co";
    return arena_copy(model->diag->arena, url, strlen(url) - ends_with(url, "/"));
}

/* The first word of a small file, or null. */
static const char *read_word(const struct hub_model *model, const char *path) {
    byte_array text = {0};
    struct error ignored;
    const char *word = read_whole_file(path, 1 << 20, &text, &ignored)
                           ? text.items + strspn(text.items, " \r\n")
                           : "";
    word = *word ? arena_copy(model->diag->arena, word, strcspn(word, " \r\n")) : NULL;
    free(text.items);
    return word;
}

static const char *find_token(const struct hub_model *model) {
    const char *token = setting("HF_TOKEN"), *path = setting("HF_TOKEN_PATH");
    if (token)
        return arena_copy(model->diag->arena, token, strcspn(token, " \r\n"));
    return read_word(
        model,
        path ? path : arena_printf(model->diag->arena, "%s/token", keep(model, hub_home_folder())));
}

/* Such as CACHE/models--a--b/blobs/NAME. */
static const char *cache_path(const struct hub_model *model, const char *kind, const char *name) {
    return arena_printf(model->diag->arena, "%s/%s/%s/%s", keep(model, hub_cache_folder()),
                        keep(model, hub_folder_name(model->repository)), kind, name);
}

static bool make_parent(const struct hub_model *model, const char *path, struct error *error) {
    return make_folders(arena_copy(model->diag->arena, path, (size_t)(strrchr(path, '/') - path)),
                        error);
}

static bool is_hex(const char *text, size_t length) {
    return text && strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

bool is_hub_id(const char *text) {
    const char *slash = strchr(text, '/');
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_.", *c) && c != slash)
            return false;
    return isalnum((unsigned char)*text) && !(slash && !isalnum((unsigned char)slash[1])) &&
           !strstr(text, "..") && !strstr(text, "--");
}

static const char *file_url(const struct hub_model *model, const char *revision, const char *name) {
    struct text url = {.arena = model->diag->arena};
    text_printf(&url, "%s/%s/resolve", endpoint(model), model->repository);
    for (int is_name = 0; is_name <= 1; is_name++) {
        text_add(&url, "/");
        for (const char *c = is_name ? name : revision; *c; c++)
            text_printf(&url,
                        isalnum((unsigned char)*c) || strchr(is_name ? "-_./" : "-_.", *c)
                            ? "%c"
                            : "%%%02X",
                        (unsigned char)*c);
    }
    return url.data;
}

static const char *header(const struct http_reply *reply, const char *name) {
    return map_get(&reply->headers, name);
}

/* Only the hub gets the token. A HEAD request stops at the hub's own answer, which has the hash. */
static struct http_reply follow(const struct hub_model *model, struct http_request request) {
    for (int hops = 0;; hops++) {
        request.token = is_same_origin(request.url, endpoint(model)) ? find_token(model) : NULL;
        struct http_reply reply = http_send(model->diag->arena, request);
        if (!reply.redirect || hops == MOST_REDIRECTS ||
            (!request.body &&
             (header(&reply, "x-linked-etag") || !is_same_origin(reply.redirect, endpoint(model)))))
            return reply;
        request.url = reply.redirect;
    }
}

static const char *describe(const struct hub_model *model, const struct http_reply *reply) {
    return reply->status ? arena_printf(model->diag->arena, "the hub answered %ld%s", reply->status,
                                        reply->status == 429 ? " (too many requests)" : "")
                         : reply->failure;
}

static bool is_passing(const struct http_reply *reply) {
    return reply->status == 0 || reply->status == 408 || reply->status == 429 ||
           reply->status >= 500;
}

/* Waits, and returns true, if another attempt is due. */
static bool wait_to_retry(const struct http_reply *reply, const char *reason, int attempt) {
    if (attempt >= (reply->is_unreachable ? 2 : ATTEMPTS))
        return false;
    const char *asked = header(reply, "retry-after");
    long seconds =
        asked && isdigit((unsigned char)*asked) ? strtol(asked, NULL, 10) : 1L << (attempt - 1);
    seconds = seconds < LONGEST_WAIT_SECONDS ? seconds : LONGEST_WAIT_SECONDS;
    say("ginc: %s; trying again in %ld s", reason, seconds);
    sleep((unsigned)seconds);
    return true;
}

static struct http_reply ask(const struct hub_model *model, const char *revision,
                             const char *name) {
    for (int attempt = 1;; attempt++) {
        struct http_reply reply =
            follow(model, (struct http_request){file_url(model, revision, name)});
        if (!is_passing(&reply) || !wait_to_retry(&reply, describe(model, &reply), attempt))
            return reply;
    }
}

static bool has_code(const struct http_reply *reply, const char *code) {
    return header(reply, "x-error-code") && equal(header(reply, "x-error-code"), code);
}

static bool report(const struct hub_model *model, const struct http_reply *reply,
                   const char *revision, const char *name) {
    struct diag *diag = model->diag;
    const char *id = model->repository;
    if (has_code(reply, "GatedRepo"))
        return diag_error_hint(diag, model->span, "then set HF_TOKEN to a token of that account",
                               "'%s' is gated: accept its terms at %s/%s", id, endpoint(model), id);
    if (has_code(reply, "RevisionNotFound"))
        return diag_error(diag, model->span, "'%s' has no revision '%s'", id, revision);
    if (has_code(reply, "EntryNotFound"))
        return diag_error(diag, model->span, "'%s' has no %s, so it is not a transformers model",
                          id, name);
    if (reply->status == 401 || reply->status == 403 || reply->status == 404)
        return diag_error_hint(
            diag, model->span, "check the name; a private model needs a valid HF_TOKEN",
            "'%s' is neither a folder here nor a model that the hub will serve (%ld)", id,
            reply->status);
    return diag_error(diag, model->span, "cannot get %s of '%s': %s", name, id,
                      describe(model, reply));
}

/* The cache is only a help here, so a read-only one is no error. */
static void write_note(const struct hub_model *model, const char *path, const char *text) {
    struct error ignored;
    const char *old = read_word(model, path),
               *partial = arena_printf(model->diag->arena, "%s.%d.incomplete", path, (int)getpid());
    if (!(old && equal(old, text)) && make_parent(model, path, &ignored) &&
        write_text_file(NULL, partial, text, &ignored))
        rename(partial, path);
}

static bool find_commit(struct hub_model *model, const char *revision) {
    const char *note = cache_path(model, "refs", revision), *known = read_word(model, note);
    struct http_reply reply =
        model->is_offline ? (struct http_reply){0} : ask(model, revision, "config.json");
    if (is_passing(&reply) && is_hex(known, 40)) {
        if (!model->is_offline)
            diag_warning(model->diag, model->span, NULL, "using the cached '%s', since %s",
                         model->repository, describe(model, &reply));
        model->is_offline = true;
        return (model->commit = known);
    }
    if (model->is_offline)
        return diag_error(model->diag, model->span,
                          "'%s' is not in the cache, and HF_HUB_OFFLINE is set", model->repository);
    if (reply.status < 200 || reply.status >= 400)
        return report(model, &reply, revision, "config.json");
    model->commit = header(&reply, "x-repo-commit");
    if (!is_hex(model->commit, 40))
        return diag_error(model->diag, model->span,
                          "%s did not say which commit '%s' is; is HF_ENDPOINT a model hub?",
                          endpoint(model), revision);
    write_note(model, note, model->commit);
    return true;
}

bool hub_resolve(struct hub_model *model, const char *revision) {
    const char *offline = setting("HF_HUB_OFFLINE");
    model->is_offline = offline && (equal(offline, "1") || !strcasecmp(offline, "true") ||
                                    !strcasecmp(offline, "yes") || !strcasecmp(offline, "on"));
    if (!*revision || strstr(revision, "..") || *revision == '/')
        return diag_error(model->diag, model->span, "'%s' cannot be a revision", revision);
    if (is_hex(revision, 40))
        model->commit = revision;
    else if (!find_commit(model, revision))
        return false;
    model->folder = keep(model, hub_snapshot_folder(model->repository, model->commit));
    return true;
}

/* Null unless it is a SHA-256, or git's hash of a small file. */
static const char *hash_in(const struct hub_model *model, const struct http_reply *reply) {
    const char *tag =
        header(reply, "x-linked-etag") ? header(reply, "x-linked-etag") : header(reply, "etag");
    if (!tag)
        return NULL;
    tag += starts_with(tag, "W/") ? 2 : 0;
    tag += *tag == '"';
    tag = arena_copy(model->diag->arena, tag, strcspn(tag, "\""));
    return is_hex(tag, 40) || is_hex(tag, 64) ? tag : NULL;
}

static bool download(const struct hub_model *model, const char *name, const char *hash,
                     const char *partial) {
    struct error error;
    say("ginc: downloading %s of %s", name, model->repository);
    for (int attempt = 1;; attempt++) {
        FILE *file = fopen(partial, "wbe");
        struct http_reply reply = {0};
        if (file)
            reply = follow(model, (struct http_request){file_url(model, model->commit, name),
                                                        .body = file, .title = name});
        bool is_written = (file && !ferror(file) && !fflush(file) && !fsync(fileno(file))) ||
                          fail_errno(&error, "write", partial);
        if (file)
            fclose(file);
        struct digest found;
        if (!is_written ||
            !(is_hex(hash, 64) ? sha256_of_file : git_hash_of_file)(partial, &found, &error))
            return diag_error(model->diag, model->span, "%s", error.text);
        if (reply.status == 200 && equal(found.text, hash))
            return true;
        if (reply.status == 200)
            reply = (struct http_reply){.failure = "what arrived has the wrong hash",
                                        .headers = reply.headers};
        if (!is_passing(&reply) || !wait_to_retry(&reply, describe(model, &reply), attempt))
            return report(model, &reply, model->commit, name);
    }
}

/* Under the lock that huggingface_hub takes for the same blob. */
static bool add_blob(const struct hub_model *model, const char *name, const char *hash) {
    struct arena *arena = model->diag->arena;
    const char *blob = cache_path(model, "blobs", hash);
    const char *lock_path =
        arena_printf(arena, "%s/.locks/%s/%s.lock", keep(model, hub_cache_folder()),
                     keep(model, hub_folder_name(model->repository)), hash);
    struct error error;
    if (!make_parent(model, blob, &error) || !make_parent(model, lock_path, &error))
        return diag_error(model->diag, model->span, "%s", error.text);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    flock(lock, LOCK_EX); /* without it, two processes only do the work twice */
    const char *partial = arena_printf(arena, "%s.%d.incomplete", blob, (int)getpid());
    bool ok = path_exists(NULL, blob) || (download(model, name, hash, partial) &&
                                          (rename_durably(partial, blob, &error) ||
                                           diag_error(model->diag, model->span, "%s", error.text)));
    unlink(partial);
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
    if (model->is_offline || path_exists(NULL, absence))
        return FETCH_ABSENT;
    struct http_reply reply = ask(model, model->commit, name);
    /* A mirror may not say what it is that it lacks, but any model has a config. */
    if (reply.status == 404 && !equal(name, "config.json") &&
        (has_code(&reply, "EntryNotFound") || !header(&reply, "x-error-code"))) {
        write_note(model, absence, "");
        return FETCH_ABSENT;
    }
    const char *hash = hash_in(model, &reply);
    if (reply.status < 200 || reply.status >= 400)
        report(model, &reply, model->commit, name);
    else if (!hash)
        diag_error(model->diag, model->span, "the hub gave no hash for %s of '%s'", name,
                   model->repository);
    else if (add_blob(model, name, hash) && link_blob(model, name, hash))
        return FETCH_FOUND;
    return FETCH_FAILED;
}

bool hub_has(struct hub_model *model, const char *name) {
    if (path_exists(model->folder, name) || model->is_offline)
        return path_exists(model->folder, name);
    long status = ask(model, model->commit, name).status;
    return status >= 200 && status < 400;
}
