/* random_calls SEED EPISODES: ranks take turns at seeded descriptor and stream calls on a few files, and each
 * writes what its calls returned to ../transcript.RANK. Two runs agree if those and the files do. Each
 * episode has new files, since a file that has been demoted stays so. */
#include "tests/programs/check.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

enum {
    NAMES = 2,
    SLOTS = 5,
    STEPS = 120,
    SERVED_STEPS = 80,
    MOST_BYTES = 3 * MIB,
    MAPPED_BYTES = 4096,
    STREAM_CALLS = 8
};

struct slot {
    int fd;       /* -1 if the slot is empty. */
    FILE *stream; /* If it owns the descriptor. It is flushed after each step, so the size of its buffer does
                     not show. */
    bool appends; /* The stream believes so. */
};

static struct slot slots[SLOTS];
static char *mapping;
static int mapped_fd = -1;
static char buffer[MOST_BYTES];
static FILE *transcript;
static uint64_t dice;
static int episode;

static uint64_t roll(uint64_t sides)
{
    dice = scramble(dice + 1);
    return (dice >> 8) % sides;
}

static size_t some_length(void)
{
    return roll(40) == 0 ? roll(MOST_BYTES) : roll(4) == 0 ? roll(20000) : roll(300);
}

static off_t some_offset(void)
{
    return roll(30) == 0 ? -1 : (off_t)some_length() * 2;
}

static const char *some_name(void)
{
    static char name[32];

    snprintf(name, sizeof name, "f%d.%d", episode, (int)roll(NAMES));
    return name;
}

/* Text, so that the calls for lines have ends to find. */
static char *some_bytes(size_t length)
{
    pattern_fill(buffer, 1 + roll(1000), 0, length);
    for (size_t i = 0; i < length; i++)
        buffer[i] = buffer[i] % 61 == 0 ? '\n' : (char)('a' + (buffer[i] & 15));
    return buffer;
}

static long note(const char *call, long result)
{
    fprintf(transcript, "%s: %ld %s\n", call, result, result < 0 ? strerror(errno) : "");
    return result;
}

#define NOTE(call) note(#call, (errno = 0, (long)(call)))

static void note_bytes(const char *bytes, long length)
{
    uint64_t hash = 0;

    for (long i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)bytes[i];
    fprintf(transcript, "bytes %jx\n", (uintmax_t)hash);
}

static void empty(struct slot *slot)
{
    if (slot->stream)
        NOTE(fclose(slot->stream));
    else if (slot->fd >= 0)
        NOTE(close(slot->fd));
    *slot = (struct slot){.fd = -1};
}

static void open_slot(struct slot *slot)
{
    static const char *const modes[] = {"r", "r+", "r+", "w", "w+", "a", "a+", "wx", "r+be"};
    static const int flags[] = {O_RDONLY,
                                O_RDWR | O_CREAT,
                                O_RDWR | O_CREAT | O_CLOEXEC,
                                O_WRONLY | O_CREAT,
                                O_RDWR | O_TRUNC,
                                O_RDWR | O_CREAT | O_APPEND,
                                O_WRONLY | O_APPEND,
                                O_RDWR | O_CREAT | O_EXCL,
                                O_RDWR | O_DSYNC};
    const char *name = some_name();

    empty(slot);
    if (roll(2)) {
        slot->fd = open(name, flags[roll(LENGTH_OF(flags))], 0666);
    } else {
        const char *mode = modes[roll(LENGTH_OF(modes))];

        slot->appends = *mode == 'a';
        slot->stream = fopen(name, mode);
        slot->fd = slot->stream ? fileno(slot->stream) : -1;
    }
    note("open", slot->fd < 0 ? -1 : 0);
}

static void copy_slot(const struct slot *from)
{
    static const char *const modes[] = {"r", "w", "r+", "a", "a+"};
    struct slot *to = &slots[roll(SLOTS)];

    if (to == from)
        return;
    if (to->fd >= 0 && !to->stream && roll(2)) {
        NOTE(dup2(from->fd, to->fd) == to->fd);
        return;
    }
    empty(to);
    to->fd = roll(2) ? dup(from->fd) : fcntl(from->fd, F_DUPFD_CLOEXEC, 50);
    const char *mode = modes[roll(LENGTH_OF(modes))];
    to->appends = *mode == 'a';
    if (roll(3) == 0)
        NOTE((to->stream = fdopen(to->fd, mode)) ? 0 : -1);
}

static void move_bytes(int fd)
{
    const size_t length = some_length();
    const size_t cut = roll(length + 1);
    const off_t offset = some_offset();
    const struct iovec parts[] = {{some_bytes(length), cut}, {buffer, 0}, {buffer + cut, length - cut}};

    switch (roll(11)) {
    case 0:
    case 1:
    case 2:
        NOTE(write(fd, buffer, length));
        break;
    case 3:
        NOTE(pwrite(fd, buffer, length, offset));
        break;
    case 4:
        NOTE(writev(fd, parts, 3));
        break;
    case 5:
        NOTE(pwritev2(fd, parts, 3, offset, 0));
        break;
    case 6:
    case 7:
        note_bytes(buffer, NOTE(read(fd, buffer, length)));
        break;
    case 8:
        note_bytes(buffer, NOTE(pread(fd, buffer, length, offset)));
        break;
    case 9:
        note_bytes(buffer, NOTE(readv(fd, parts, 3)));
        break;
    default:
        note_bytes(buffer, NOTE(preadv(fd, parts, 3, offset)));
    }
}

static void control(int fd)
{
    const off_t offset = some_offset();
    struct stat status = {0};
    int count = 0;

    switch (roll(12)) {
    case 0:
    case 1:
        NOTE(lseek(fd, offset, SEEK_SET));
        break;
    case 2:
        NOTE(lseek(fd, offset - 300, roll(2) ? SEEK_CUR : SEEK_END));
        break;
    case 3:
        NOTE(ftruncate(fd, offset));
        break;
    case 4:
        /* Where the file system lacks the call, libc reads and writes instead. */
        if ((fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND)) == O_RDWR)
            NOTE(posix_fallocate(fd, offset, (off_t)roll(5000)));
        break;
    case 5:
        NOTE(fsync(fd));
        break;
    case 6:
        NOTE(fcntl(fd, F_SETFL, roll(2) ? O_APPEND : 0));
        break;
    case 7:
        NOTE(fcntl(fd, F_GETFL));
        NOTE(fcntl(fd, F_GETFD));
        NOTE(isatty(fd) - 1);
        break;
    case 8:
        fstat(fd, &(struct stat){0}); /* Lustre answers the next with the size that it last saw. */
        NOTE(ioctl(fd, FIONREAD, &count) ? -1 : count + MOST_BYTES * 10);
        break;
    case 9:
        NOTE(flock(fd, roll(2) ? LOCK_EX | LOCK_NB : LOCK_UN));
        break;
    case 10:
        NOTE(stat(some_name(), &status) ? -1 : status.st_size);
        break;
    default:
        NOTE(fstat(fd, &status) ? -1 : status.st_size);
    }
}

/* C asks for a seek between a read and a write. */
static void use_stream(FILE *stream)
{
    const bool writes = roll(2) || !__freadable(stream);
    const size_t length = some_length();
    const long offset = some_offset();

    if (roll(3))
        NOTE(fseek(stream, 0, SEEK_CUR));
    else
        NOTE(fseek(stream, offset - 100, (int)roll(3)) && fseek(stream, 0, SEEK_CUR));
    if (writes && roll(2))
        NOTE(fwrite(some_bytes(length), 1, length, stream));
    else if (writes)
        NOTE(fprintf(stream, "line %zu\n", length));
    else if (roll(2))
        note_bytes(buffer, NOTE(fread(buffer, 1, length, stream)));
    else
        note_bytes(buffer, fgets(buffer, 200, stream) ? (long)strlen(buffer) : 0);
    NOTE(ftell(stream));
    NOTE(!!feof(stream) + 2 * !!ferror(stream));
    clearerr(stream);
}

static void run_child(int fd)
{
    const size_t length = some_length();
    const bool executes = roll(2);
    char script[64];
    int status;

    some_bytes(length);
    snprintf(script, sizeof script, "{ echo child >&%d; } 2>/dev/null", fd);
    const pid_t child = fork();
    if (child == 0 && executes)
        execlp("bash", "bash", "-c", script, (char *)NULL);
    if (child == 0)
        _exit(write(fd, buffer, length) < 0);
    NOTE(waitpid(child, &status, 0) == child ? status : -1);
}

static void unmap(void)
{
    if (mapping) {
        munmap(mapping, MAPPED_BYTES);
        close(mapped_fd);
    }
    mapping = NULL;
}

/* A mapping outlasts its step, and is used only as far as the file reaches. */
static void use_mapping(int fd)
{
    struct stat status;

    if (!mapping) {
        mapping = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        mapping = note("mmap", mapping == MAP_FAILED ? -1 : 0) ? NULL : mapping;
        mapped_fd = mapping ? dup(fd) : -1;
    }
    if (!mapping || fstat(mapped_fd, &status) != 0 || status.st_size == 0)
        return;
    const long length = status.st_size < MAPPED_BYTES ? status.st_size : MAPPED_BYTES;
    note_bytes(mapping, length);
    mapping[roll((uint64_t)length)] = 'M';
}

static void demote(struct slot *slot)
{
    const int other = slots[roll(SLOTS)].fd;
    const size_t length = roll(5000);

    switch (roll(6)) {
    case 0:
        run_child(slot->fd);
        break;
    case 1:
        if (roll(2))
            NOTE(copy_file_range(slot->fd, NULL, other, roll(2) ? NULL : &(off64_t){5000 - (off64_t)length},
                                 length, 0));
        else
            NOTE(sendfile(other, slot->fd, roll(2) ? NULL : &(off_t){5000 - (off_t)length}, length));
        break;
    case 2:
        NOTE(dprintf(slot->fd, "printed %zu\n", length));
        break;
    case 3:
        if (slot->stream && NOTE(freopen(NULL, "r+", slot->stream) ? 0 : -1) == 0) {
            NOTE(fwprintf(slot->stream, L"wide %zu\n", length));
            empty(slot);
        }
        break;
    default:
        use_mapping(slot->fd);
    }
}

static void take_step(bool may_demote)
{
    struct slot *slot = &slots[roll(SLOTS)];
    const uint64_t kind = roll(100);

    if (slot->fd < 0 || kind < 6) {
        open_slot(slot);
    } else if (kind < 8) {
        empty(slot);
    } else if (kind < 9) {
        NOTE(unlink(some_name()));
    } else if (kind < 15) {
        copy_slot(slot);
    } else if (kind < 25 && may_demote) {
        demote(slot);
    } else if (kind < 50) {
        control(slot->fd);
    } else if (slot->stream && kind < 85) {
        /* If the stream is wrong about O_APPEND, its position depends on the size of its buffer. */
        const bool is_wrong = slot->appends != !!(fcntl(slot->fd, F_GETFL) & O_APPEND);

        for (uint64_t calls = is_wrong ? 0 : 1 + roll(STREAM_CALLS); calls > 0; calls--)
            use_stream(slot->stream);
        NOTE(fflush(slot->stream));
    } else {
        move_bytes(slot->fd);
    }
}

int main(int argc, char **argv)
{
    char name[32];

    start_mpi(MPI_THREAD_SINGLE);
    REQUIRE(argc == 3);
    const uint64_t seed = (uint64_t)parse_bytes(argv[1]);
    snprintf(name, sizeof name, "../transcript.%d", rank);
    REQUIRE(transcript = fopen(name, "w"));
    for (int i = 0; i < SLOTS; i++)
        slots[i].fd = -1;
    for (episode = 0; episode < parse_bytes(argv[2]); episode++) {
        for (int step = 0; step < STEPS; step++) {
            dice = seed << 40 ^ (uint64_t)episode << 20 ^ (uint64_t)step << 4;
            if (roll((uint64_t)ranks) == (uint64_t)rank) {
                fprintf(transcript, "episode %d, step %d\n", episode, step);
                take_step(step >= SERVED_STEPS && episode % 2);
                fflush(transcript);
            }
            barrier();
        }
        unmap();
        for (int i = 0; i < SLOTS; i++)
            empty(&slots[i]);
        barrier();
    }
    return MPI_Finalize();
}
