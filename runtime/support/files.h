/* files.h: whole files, written so that a crash leaves either the old one or the new one. */
#pragma once

#include "support/error.h"
#include "support/memory.h"

#include <jansson.h>
#include <stdio.h>

/* `name` alone if it is absolute or there is no folder. The caller frees it. */
char *join_path(const char *folder, const char *name);
bool path_exists(const char *folder, const char *name);
bool is_folder(const char *path);
bool make_folders(const char *path, struct error *error);

typedef ARRAY(char *) path_list;

/* The names in it, in no order; none if it cannot be read. */
path_list list_folder(const char *folder);
void free_paths(path_list *paths);
/* Removes these files, which end with null, and any half-written forms of them. Then it removes
 * the folder, if that holds nothing else. */
void remove_files(const char *folder, const char *const *names);

/* Appends the file to `contents`. */
bool read_whole_file(const char *path, size_t max_bytes, byte_array *contents, struct error *error);
json_t *read_json_file(const char *folder, const char *name, struct error *error);

struct new_file {
    FILE *stream;
    char *path, *temporary;
};

bool new_file_open(struct new_file *file, const char *folder, const char *name,
                   struct error *error);
/* Syncs the file and gives it its name; or removes it, if any write has failed. */
bool new_file_commit(struct new_file *file, struct error *error);
/* Removes it, and leaves any old file of that name as it was. */
void new_file_discard(struct new_file *file);
bool write_text_file(const char *folder, const char *name, const char *text, struct error *error);
bool write_bytes_file(const char *folder, const char *name, const char *bytes, size_t count,
                      struct error *error);
/* Takes over the reference to `json`. */
bool write_json_file(const char *folder, const char *name, json_t *json, struct error *error);
/* Renames, and syncs the folder that holds `to`. */
bool rename_durably(const char *from, const char *to, struct error *error);

/* Opens /dev/null in place of a closed standard stream, whose number the next file would get. */
void reserve_standard_streams(void);
