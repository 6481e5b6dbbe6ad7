/* hub_requests.h: talking to the hub, with its token, its redirects and its retries. For hub.c. */
#pragma once

#include "pretrained/http.h"
#include "pretrained/hub.h"

/* A copy in the arena. Frees `allocated`. */
const char *hub_keep(const struct hub_model *model, char *allocated);
/* The first word of a small file, or null. */
const char *hub_read_word(const struct hub_model *model, const char *path);
bool is_hex(const char *text, size_t length);
const char *hub_endpoint(const struct hub_model *model);
bool is_hub_switched_off(void);

/* A HEAD request for a file. */
struct http_reply hub_ask(const struct hub_model *model, const char *revision, const char *name);
const char *reply_header(const struct http_reply *reply, const char *name);
bool has_error_code(const struct http_reply *reply, const char *code);
const char *describe_reply(const struct hub_model *model, const struct http_reply *reply);
/* As an error. Returns false. */
bool report_reply(const struct hub_model *model, const struct http_reply *reply,
                  const char *revision, const char *name);

struct blob {
    const char *name;
    const char *etag; /* null if it could not name a file */
    const char *size; /* in digits; may be null */
};

struct blob blob_in(const struct hub_model *model, const struct http_reply *reply,
                    const char *name);
/* The file appears at `path` only when it is whole and checked. */
bool hub_download(const struct hub_model *model, struct blob blob, const char *path);
