/* Neither reports a failure: what needs the folder will. */
#pragma once

/* Makes the folders above `path`, private to the user. */
void make_parents_of(const char *path);

/* Removes a folder of plain files, and them. */
void remove_flat_folder(const char *path);
