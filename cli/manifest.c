#include "cli/manifest.h"

#include "common/log.h"

#include <errno.h>
#include <string.h>

#define BLANKS " \t"

/* The '#' of a comment has a blank on both sides, so that a missing "run #2" never stands for "run". */
static char *find_comment(char *text)
{
    for (char *hash = strchr(text + 1, '#'); hash; hash = strchr(hash + 1, '#'))
        if (strchr(BLANKS, hash[-1]) && (!hash[1] || strchr(BLANKS, hash[1])))
            return hash;
    return NULL;
}

int manifest_path(char *line, bool (*exists)(const char *path), const char **path)
{
    char *text = line + strspn(line, BLANKS);

    *path = line;
    if (*line && exists(line))
        return 0;
    if (strchr(line, '\r'))
        return explain(-EINVAL, "the line has a carriage return in it. End lines with LF or CRLF.");
    if (!*text || *text == '#') {
        *path = NULL;
        return 0;
    }

    char *comment = find_comment(text);

    if (*text == '"' || *text == '\'') {
        *path = text_unquote(text);
    } else if (comment) {
        *comment = '\0';
        *path = text_trim(text);
    }
    if (!*path)
        return explain(-EINVAL,
                       "a quote is never closed, or something follows it. Give one path on each line.");
    if (exists(*path))
        return 0;
    return explain(-ENOENT, "there is no such file.%s",
                   strpbrk(*path, ",;~" BLANKS)
                       ? " A line is exactly one path: spaces, commas and '~' are part of the name."
                       : "");
}
