#include "store/catalog.h"

#include "common/direct_calls.h"
#include "common/whole_io.h"
#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static size_t stored_length(const struct catalog_entry *entry)
{
    return sizeof *entry + round_up((uint64_t)entry->text_length + 1, 8);
}

static uint64_t entry_sum(const struct catalog_entry *entry)
{
    return checksum((const char *)entry + sizeof entry->check, stored_length(entry) - sizeof entry->check);
}

int catalog_create(struct catalog *catalog, const char *path)
{
    *catalog = (struct catalog){.fd = direct_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0600)};
    return catalog->fd < 0 ? catalog->fd : 0;
}

int catalog_append(struct catalog *catalog, const struct catalog_entry *entry, const void *text)
{
    struct {
        struct catalog_entry entry;
        char text[CATALOG_TEXT_MAX + 8];
    } stored;

    if (entry->text_length > CATALOG_TEXT_MAX)
        return -ENAMETOOLONG;
    stored.entry = *entry;
    if (entry->text_length > 0)
        memcpy(stored.text, text, entry->text_length);
    memset(stored.text + entry->text_length, 0, 8);
    stored.entry.check = entry_sum(&stored.entry);

    int error = write_fully(catalog->fd, &stored, stored_length(entry), catalog->length);
    if (error == 0)
        catalog->length += stored_length(entry);
    else if (ftruncate(catalog->fd, (off_t)catalog->length) != 0)
        return -errno;
    return error;
}

int catalog_rewrite(struct catalog *catalog, const char *path, int (*fill)(void *arg, struct catalog *fresh),
                    void *arg)
{
    char temporary[PATH_MAX];
    struct catalog fresh;

    snprintf(temporary, sizeof temporary, "%s.new", path);
    int error = catalog_create(&fresh, temporary);
    if (error)
        return error;
    error = fill(arg, &fresh);
    if (error == 0 && rename(temporary, path) != 0)
        error = -errno;
    if (error) {
        close(fresh.fd);
        direct_unlink(AT_FDCWD, temporary, 0);
        return error;
    }
    if (catalog->fd >= 0)
        close(catalog->fd);
    *catalog = fresh;
    return 0;
}

int catalog_parse(const void *bytes, size_t length, catalog_visitor visit, void *arg)
{
    for (size_t at = 0; length - at >= sizeof(struct catalog_entry);) {
        const struct catalog_entry *entry = (const void *)((const char *)bytes + at);
        const char *text = (const char *)(entry + 1);

        if (entry->text_length > CATALOG_TEXT_MAX)
            return -ERR_DAMAGED;
        if (stored_length(entry) > length - at)
            break;
        if (entry->check != entry_sum(entry) || text[entry->text_length] != '\0' ||
            (at == 0) != (entry->kind == CATALOG_START))
            return -ERR_DAMAGED;
        if (entry->kind == CATALOG_START && entry->value > CATALOG_FORMAT)
            return -ERR_LATER_FORMAT;
        int result = visit(arg, entry, text);
        if (result)
            return result;
        at += stored_length(entry);
    }
    return 0;
}
