/* What a file system promises to the nodes that share it, and what a node can do about the rest. These make
 * raw system calls, so the guard can use them. `fd` may be O_PATH. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum coherence {
    COHERENT,      /* A node sees another's change at once. A node's own disk counts as coherent too. */
    CLOSE_TO_OPEN, /* It sees the change from its next open on, as on NFS. Assumed of any that is not known.
                    */
    TIMED,         /* FUSE: its client may remember names, sizes and small files, whatever the kernel asks. */
};

/* How long a node may remember an old state. For FUSE that is a second in the client and then one in the
 * kernel; for NFS it is `acregmax`. */
#define TIMED_SECONDS 2.5
#define CLOSE_TO_OPEN_SECONDS 60.0

/* GlusterFS serves a file of up to this size from memory for this long, and nothing makes it look again. */
#define REMEMBERED_BYTES 65536
#define REMEMBERED_SECONDS 1.0

/* Plain data that can be sent. */
struct traits {
    uint8_t coherence;
    bool is_lustre;
    bool is_private;   /* Only this node sees it. */
    bool renames_held; /* NFS renames a file to ".nfsXXXX" if it is deleted while this node holds it by that
                          name. */
};

/* These ask the file system only the first time, and need no allocation and no lock. The last is for a path,
 * as the *at calls take it, that lies on `device`. */
struct traits traits_of(int fd);
struct traits traits_on(int fd, uint64_t device);
struct traits traits_at(int folder, const char *path, uint64_t device);

/* What the node knows of a file without asking for its size, which costs requests of its own on Lustre. */
struct glance {
    uint64_t device;
    uint64_t inode;
    uint64_t size; /* As it was last seen. */
    int64_t mtime_ns;
    bool is_regular;
};

int file_glance(int folder, const char *path, int flags, struct glance *glance);

/* Whether the path still leads to the descriptor's file, as far as this node knows. */
bool path_leads_to(int folder, const char *path, int flags, int fd);

/* Has this node forget the size, times and bytes that it remembers of a file. Returns the seconds for which
 * it may still be given old bytes, after which this has to be repeated. It closes a descriptor of the file,
 * and so drops the process's fcntl locks on it. */
double file_renew(int fd);
void file_renew_and_wait(int fd);

/* The same for the names in the folder that `path` lies in, as far as that can be done. Returns its
 * coherence. */
enum coherence folder_renew(int folder, const char *path);

/* Adds the mount point and the source of a device's first mount to a hash. */
int mount_hash(uint64_t device, uint64_t *hash);

/* Whether the mount's options say that other nodes do not see an `flock`. */
bool mount_has_local_locks(uint64_t device);
bool options_keep_locks_local(const char *options); /* Each option in the text is between commas. */
