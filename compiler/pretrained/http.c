#include "pretrained/http.h"

#include "support/build_config.h"
#include "support/text.h"

#if GINC_HAS_CURL
#include <ctype.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 10, STALLED_SECONDS = 120 };

struct transfer {
    struct arena *arena;
    CURL *curl;
    struct http_request request;
    struct http_reply reply;
    time_t drawn;
};

static size_t take_header(char *line, size_t size, size_t count, void *context) {
    struct transfer *transfer = context;
    char *name = arena_copy(transfer->arena, line, size * count), *value = strchr(name, ':');
    if (value) {
        *value++ = '\0';
        for (char *c = name; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        value += strspn(value, " \t");
        value[strcspn(value, "\r\n")] = '\0';
        *map_slot(&transfer->reply.headers, name) = value;
    }
    return size * count;
}

static size_t take_body(char *bytes, size_t size, size_t count, void *context) {
    struct transfer *transfer = context;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    FILE *body = transfer->request.body;
    if (status == 200 && transfer->request.from) { /* the server does not do ranges */
        transfer->request.from = 0;
        if (fseeko(body, 0, SEEK_SET) != 0 || ftruncate(fileno(body), 0) != 0)
            return 0;
    }
    return status == 200 || status == 206 ? fwrite(bytes, 1, size * count, body) : size * count;
}

static int show_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t unused,
                         curl_off_t also_unused) {
    (void)unused, (void)also_unused;
    struct transfer *transfer = context;
    if (total > 1 << 20 && time(NULL) != transfer->drawn) {
        transfer->drawn = time(NULL);
        fprintf(stderr, "\r%s: %.0f of %.0f MB\033[K", transfer->request.title, (double)done / 1e6,
                (double)total / 1e6);
    }
    return 0;
}

struct http_reply http_send(struct arena *arena, struct http_request request) {
    CURL *curl = curl_easy_init();
    struct transfer transfer = {
        .arena = arena, .curl = curl, .request = request, .reply = {.headers = {.arena = arena}}};
    struct curl_slist *headers = curl_slist_append(NULL, "Accept-Encoding: identity");
    if (request.token)
        headers = curl_slist_append(headers,
                                    arena_printf(arena, "Authorization: Bearer %s", request.token));
    if (request.from)
        headers =
            curl_slist_append(headers, arena_printf(arena, "Range: bytes=%zu-", request.from));
    const char *certificates = getenv("SSL_CERT_FILE");
    if (certificates && *certificates)
        curl_easy_setopt(curl, CURLOPT_CAINFO, certificates);
    curl_easy_setopt(curl, CURLOPT_URL, request.url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "ginc/" GINC_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!request.body);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALLED_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!(request.body && isatty(STDERR_FILENO)));

    bool is_web = starts_with(request.url, "https://") || starts_with(request.url, "http://");
    CURLcode code = is_web ? curl_easy_perform(curl) : CURLE_UNSUPPORTED_PROTOCOL;
    if (transfer.drawn)
        fputs("\r\033[K", stderr);
    char *redirect = NULL;
    if (code == CURLE_OK) {
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
        curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    }
    transfer.reply.redirect = redirect ? arena_printf(arena, "%s", redirect) : NULL;
    transfer.reply.failure = curl_easy_strerror(code);
    transfer.reply.is_unreachable = code != CURLE_OK && transfer.reply.headers.count == 0;
    curl_slist_free_all(headers);
    curl_easy_cleanup(curl);
    return transfer.reply;
}

bool is_same_origin(const char *a, const char *b) {
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    CURLU *first = curl_url(), *second = curl_url();
    bool is_same =
        !curl_url_set(first, CURLUPART_URL, a, 0) && !curl_url_set(second, CURLUPART_URL, b, 0);
    for (size_t i = 0; is_same && i < COUNT_OF(parts); i++) {
        char *x = NULL, *y = NULL;
        is_same = !curl_url_get(first, parts[i], &x, CURLU_DEFAULT_PORT) &&
                  !curl_url_get(second, parts[i], &y, CURLU_DEFAULT_PORT) && !strcasecmp(x, y);
        curl_free(x);
        curl_free(y);
    }
    curl_url_cleanup(first);
    curl_url_cleanup(second);
    return is_same;
}
#else
struct http_reply http_send(struct arena *arena, struct http_request request) {
    (void)arena, (void)request;
    return (struct http_reply){.is_unreachable = true,
                               .failure = "this ginc was built without libcurl4-openssl-dev"};
}

bool is_same_origin(const char *a, const char *b) {
    return equal(a, b);
}
#endif
