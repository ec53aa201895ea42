/* Writes what one part holds of a file to the target that was decided on. The host of flush/writer.h. */
#pragma once

#include "recovery/plan.h"

/* Writes and syncs all of the part's bytes but the file's last, which it hands back instead. It never picks
 * another target: if it cannot reach this one, it fails. */
struct replay replay_file(const struct planned_file *file, struct part *part);

/* Writes the file's last byte through `target`, without a sync. */
int replay_last_byte(const struct planned_file *file, int last_byte, int target);

/* An O_PATH descriptor of the decision's target, or an error. `part` is on this node. */
int replay_find_target(const struct planned_file *file, const struct part *part);
