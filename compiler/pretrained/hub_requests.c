#include "pretrained/hub_requests.h"

#include "storage/hub_cache.h"
#include "support/files.h"
#include "support/hashes.h"
#include "support/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ATTEMPTS = 5, MOST_REDIRECTS = 10, LONGEST_WAIT_SECONDS = 301 };

const char *hub_keep(const struct hub_model *model, char *allocated) {
    const char *kept = arena_printf(model->diag->arena, "%s", allocated);
    free(allocated);
    return kept;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *hub_endpoint(const struct hub_model *model) {
    const char *url = setting("HF_ENDPOINT") ? setting("HF_ENDPOINT") : "https://huggingface.co";
    return arena_copy(model->diag->arena, url, strlen(url) - ends_with(url, "/"));
}

const char *hub_read_word(const struct hub_model *model, const char *path) {
    byte_array text = {0};
    struct error ignored;
    const char *word = read_whole_file(path, 1 << 20, &text, &ignored)
                           ? text.items + strspn(text.items, " \r\n")
                           : "";
    word = *word ? arena_copy(model->diag->arena, word, strcspn(word, " \r\n")) : NULL;
    free(text.items);
    return word;
}

static const char *either_setting(const char *name, const char *older) {
    return setting(name) ? setting(name) : setting(older);
}

static bool is_on(const char *value) {
    return value && (equal(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "on"));
}

bool is_hub_switched_off(void) {
    return is_on(either_setting("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
}

static const char *find_token(const struct hub_model *model) {
    const char *token = either_setting("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (is_on(setting("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return NULL;
    if (token)
        return arena_copy(model->diag->arena, token, strcspn(token, " \r\n"));
    char *path = path_from("HF_TOKEN_PATH");
    return hub_read_word(model, path ? hub_keep(model, path)
                                     : arena_printf(model->diag->arena, "%s/token",
                                                    hub_keep(model, hub_home_folder())));
}

bool is_hex(const char *text, size_t length) {
    return text && strlen(text) == length && strspn(text, "0123456789abcdef") == length;
}

static const char *file_url(const struct hub_model *model, const char *revision, const char *name) {
    struct text url = {.arena = model->diag->arena};
    text_printf(&url, "%s/%s/resolve", hub_endpoint(model), model->repository);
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

const char *reply_header(const struct http_reply *reply, const char *name) {
    return map_get(&reply->headers, name);
}

/* Only the hub gets the token. A HEAD request stops at the hub's own answer, which has the hash. */
static struct http_reply follow(const struct hub_model *model, struct http_request request) {
    for (int hops = 0;; hops++) {
        request.token = is_same_origin(request.url, hub_endpoint(model)) ? find_token(model) : NULL;
        struct http_reply reply = http_send(model->diag->arena, request);
        if (!reply.redirect || hops == MOST_REDIRECTS ||
            (!request.body && (reply_header(&reply, "x-linked-etag") ||
                               !is_same_origin(reply.redirect, hub_endpoint(model)))))
            return reply;
        request.url = reply.redirect;
    }
}

const char *describe_reply(const struct hub_model *model, const struct http_reply *reply) {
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
    const char *asked = reply_header(reply, "retry-after");
    long seconds =
        asked && isdigit((unsigned char)*asked) ? strtol(asked, NULL, 10) : 1L << (attempt - 1);
    const char *limit = reply->status == 429 ? reply_header(reply, "ratelimit") : NULL;
    const char *reset = limit ? strstr(limit, "t=") : NULL; /* as in "api";r=0;t=20 */
    if (reset && isdigit((unsigned char)reset[2]))
        seconds = strtol(reset + 2, NULL, 10) % 1000000 + 1;
    seconds = seconds < LONGEST_WAIT_SECONDS ? seconds : LONGEST_WAIT_SECONDS;
    say("ginc: %s; trying again in %ld s", reason, seconds);
    sleep((unsigned)seconds);
    return true;
}

struct http_reply hub_ask(const struct hub_model *model, const char *revision, const char *name) {
    for (int attempt = 1;; attempt++) {
        struct http_reply reply =
            follow(model, (struct http_request){file_url(model, revision, name)});
        if (!is_passing(&reply) || !wait_to_retry(&reply, describe_reply(model, &reply), attempt))
            return reply;
    }
}

bool has_error_code(const struct http_reply *reply, const char *code) {
    return reply_header(reply, "x-error-code") && equal(reply_header(reply, "x-error-code"), code);
}

bool report_reply(const struct hub_model *model, const struct http_reply *reply,
                  const char *revision, const char *name) {
    struct diag *diag = model->diag;
    const char *id = model->repository;
    if (has_error_code(reply, "GatedRepo"))
        return diag_error_hint(diag, model->span, "then set HF_TOKEN to a token of that account",
                               "'%s' is gated: accept its terms at %s/%s", id, hub_endpoint(model),
                               id);
    if (has_error_code(reply, "RevisionNotFound"))
        return diag_error(diag, model->span, "'%s' has no revision '%s'", id, revision);
    if (has_error_code(reply, "EntryNotFound"))
        return diag_error(diag, model->span, "'%s' has no %s, so it is not a transformers model",
                          id, name);
    if (reply->status == 401 || reply->status == 403 || reply->status == 404)
        return diag_error_hint(
            diag, model->span, "check the name; a private model needs a valid HF_TOKEN",
            "'%s' is neither a folder here nor a model that the hub will serve (%ld)", id,
            reply->status);
    return diag_error(diag, model->span, "cannot get %s of '%s': %s", name, id,
                      describe_reply(model, reply));
}

/* The blob's name, which is usually its hash. Null if it could not name a file. */
static const char *etag_in(const struct hub_model *model, const struct http_reply *reply) {
    const char *tag = reply_header(reply, "x-linked-etag") ? reply_header(reply, "x-linked-etag")
                                                           : reply_header(reply, "etag");
    if (!tag)
        return NULL;
    tag += starts_with(tag, "W/") ? 2 : 0;
    tag += *tag == '"';
    tag = arena_copy(model->diag->arena, tag, strcspn(tag, "\""));
    for (const char *c = tag; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_:=+", *c))
            return NULL;
    return *tag && strlen(tag) < 200 ? tag : NULL;
}

struct blob blob_in(const struct hub_model *model, const struct http_reply *reply,
                    const char *name) {
    const char *size = reply_header(reply, "x-linked-size");
    return (struct blob){
        .name = name,
        .etag = etag_in(model, reply),
        .size = size || reply->status != 200 ? size : reply_header(reply, "content-length")};
}

/* Returns what is wrong with it, or null. Any other ETag than these two hashes says nothing. */
static const char *find_damage(struct blob blob, const char *path, off_t size) {
    struct digest found;
    struct error ignored;
    if (!is_hex(blob.etag, 64) && !is_hex(blob.etag, 40))
        return blob.size && strtoll(blob.size, NULL, 10) != size ? "what arrived has the wrong size"
                                                                 : NULL;
    return (is_hex(blob.etag, 64) ? sha256_of_file : git_hash_of_file)(path, &found, &ignored) &&
                   equal(found.text, blob.etag)
               ? NULL
               : "what arrived has the wrong hash";
}

/* A transfer that breaks off goes on from where it was. One that got further than any before it
 * does not count as an attempt. */
static bool download(const struct hub_model *model, struct blob blob, FILE *file,
                     const char *partial) {
    struct error error;
    say("ginc: downloading %s of %s", blob.name, model->repository);
    off_t furthest = 0;
    for (int attempt = 1;; attempt++) {
        struct http_reply reply =
            follow(model, (struct http_request){.url = file_url(model, model->commit, blob.name),
                                                .body = file,
                                                .from = (size_t)ftello(file),
                                                .title = blob.name});
        off_t size = ftello(file);
        bool is_whole = reply.status == 200 || reply.status == 206 || reply.status == 416;
        bool is_written = !ferror(file) && !fflush(file) && !fsync(fileno(file));
        const char *damage = is_written && is_whole ? find_damage(blob, partial, size) : NULL;
        if (!is_written ||
            (damage && (fseeko(file, 0, SEEK_SET) != 0 || ftruncate(fileno(file), 0) != 0))) {
            fail_errno(&error, "write", partial);
            return diag_error(model->diag, model->span, "%s", error.text);
        }
        if (is_whole && !damage)
            return true;
        if (damage)
            reply = (struct http_reply){.failure = damage, .headers = reply.headers};
        else if (size > furthest)
            attempt = 1;
        furthest = size > furthest ? size : furthest;
        if (!is_passing(&reply) || !wait_to_retry(&reply, describe_reply(model, &reply), attempt))
            return report_reply(model, &reply, model->commit, blob.name);
    }
}

bool hub_download(const struct hub_model *model, struct blob blob, const char *path) {
    const char *partial = arena_printf(model->diag->arena, "%s.%d.incomplete", path, (int)getpid());
    struct error error = {""};
    FILE *file = fopen(partial, "wbe");
    bool ok = (file || fail_errno(&error, "write", partial)) &&
              download(model, blob, file, partial) && rename_durably(partial, path, &error);
    if (file)
        fclose(file);
    unlink(partial);
    return ok || (*error.text && diag_error(model->diag, model->span, "%s", error.text));
}
