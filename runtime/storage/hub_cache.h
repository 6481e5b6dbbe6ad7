/* hub_cache.h: where Hugging Face's tools keep what they download. The caller frees each path. */
#pragma once

/* The variable's value, with ~ and $NAME expanded; null if it is not set. */
char *path_from(const char *variable);
/* $XDG_CACHE_HOME, or ~/.cache. */
char *user_cache_folder(void);
char *hub_home_folder(void);
char *hub_cache_folder(void);
/* Such as "models--google-bert--bert-base-cased". */
char *hub_folder_name(const char *repository);
char *hub_snapshot_folder(const char *repository, const char *commit);
