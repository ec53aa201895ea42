/* A member's idea of its file's modification time. The home takes the latest of all members'. No call waits.
 */
#pragma once

#include "server/member/private.h"

/* The file was changed at `now_ns`, and has `mtime_ns` from then on. */
void member_set_time(struct member *member, int64_t now_ns, int64_t mtime_ns);

/* Takes the time of the last write from the member's slot. */
void member_take_write_time(struct member *member);
