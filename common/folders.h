/* Folders of our own. */
#pragma once

/* 0 if `path` is a folder of this user that no other can enter, -EEXIST if it is anything else, or -errno. */
int folder_check_private(const char *path);

/* Makes the folders above `path`, private to the user. What needs them will report a failure. */
void make_parents_of(const char *path);

/* Removes a folder of plain files, and them. */
void remove_flat_folder(const char *path);
