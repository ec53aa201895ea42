/* An MPI-IO program whose steps are its arguments, with a barrier after each:
 *
 *     fileio create a.dat  write 1 0 8M  by 1  write 2 100 5  by all  expect 2 100 5  close
 *
 * The table at the end lists the steps. Data is that of pattern.h. */
#include "tests/programs/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { ALL = -1 };

static MPI_File file = MPI_FILE_NULL;
static MPI_Info hints;
static int actor = ALL;
static int64_t call_size = MIB;

static void open_with(const char *path, int mode)
{
    MPI_OK(MPI_File_open(MPI_COMM_WORLD, path, mode, hints, &file));
}

static void step_create(char **words)
{
    open_with(words[0], MPI_MODE_CREATE | MPI_MODE_RDWR);
}

static void step_update(char **words)
{
    open_with(words[0], MPI_MODE_RDWR);
}

static void step_open(char **words)
{
    open_with(words[0], MPI_MODE_RDONLY);
}

static void require_refusal(const char *path, int mode, int expected)
{
    int class;
    MPI_File none;
    MPI_Error_class(MPI_File_open(MPI_COMM_WORLD, path, mode, hints, &none), &class);
    REQUIRE_EQUAL(class, expected);
}

static void step_missing(char **words)
{
    require_refusal(words[0], MPI_MODE_RDWR, MPI_ERR_NO_SUCH_FILE);
}

static void step_forbidden(char **words)
{
    require_refusal(words[0], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_ERR_ACCESS);
}

static void step_close(char **words)
{
    (void)words;
    MPI_OK(MPI_File_close(&file));
}

static void step_sync(char **words)
{
    (void)words;
    MPI_OK(MPI_File_sync(file));
}

static void step_resize(char **words)
{
    MPI_OK(MPI_File_set_size(file, parse_bytes(words[0])));
}

static void step_preallocate(char **words)
{
    MPI_OK(MPI_File_preallocate(file, parse_bytes(words[0])));
}

static void step_hint(char **words)
{
    MPI_OK(MPI_Info_set(hints, words[0], words[1]));
}

static void step_by(char **words)
{
    actor = strcmp(words[0], "all") == 0 ? ALL : (int)parse_bytes(words[0]);
    REQUIRE(actor < ranks);
}

static void step_calls(char **words)
{
    call_size = parse_bytes(words[0]);
}

enum division { WHOLE, SHARES, ALTERNATING };

static void transfer(char **words, enum division division, void (*call)(MPI_File, uint64_t, MPI_Offset, int))
{
    int64_t seed = parse_bytes(words[0]), start = parse_bytes(words[1]), length = parse_bytes(words[2]);
    int64_t end = start + length, stride = call_size;

    if (actor == ALL && division == SHARES) {
        end = start + length * (rank + 1) / ranks;
        start += length * rank / ranks;
    } else if (actor == ALL && division == ALTERNATING) {
        start += rank * call_size;
        stride *= ranks;
    }
    for (int64_t at = start; at < end; at += stride)
        call(file, seed, at, (int)(end - at < call_size ? end - at : call_size));
}

static void step_write(char **words)
{
    transfer(words, SHARES, write_pattern);
}

static void step_interleave(char **words)
{
    transfer(words, ALTERNATING, write_pattern);
}

/* The blocks have lengths of 100 to 899 bytes, and go to the ranks in turn. */
static void step_scatter(char **words)
{
    const int length = (int)parse_bytes(words[1]);
    int *lengths = allocate((length / 100 + 1) * sizeof(int)),
        *places = allocate((length / 100 + 1) * sizeof(int));
    char *bytes = allocate(length);
    int count = 0, own = 0;
    MPI_Datatype view;

    for (int at = 0, block = 0, size; at < length; at += size, block++) {
        size = 100 + (int)(scramble(block) % 800);
        size = size < length - at ? size : length - at;
        if (block % ranks != rank)
            continue;
        pattern_fill(bytes + own, parse_bytes(words[0]), at, size);
        own += size;
        places[count] = at;
        lengths[count++] = size;
    }
    MPI_Type_indexed(count, lengths, places, MPI_BYTE, &view);
    MPI_Type_commit(&view);
    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, view, "native", MPI_INFO_NULL));
    MPI_OK(MPI_File_write_all(file, bytes, own, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    MPI_Type_free(&view);
    free(bytes);
    free(places);
    free(lengths);
}

static void step_expect(char **words)
{
    transfer(words, WHOLE, expect_pattern);
}

static void step_expect_share(char **words)
{
    transfer(words, SHARES, expect_pattern);
}

/* Asks for more than there is, so the file must also end where the reference does. */
static void step_matches(char **words)
{
    FILE *reference = fopen(words[0], "r");
    REQUIRE(reference);
    char *expected = allocate(call_size), *got = allocate(call_size);
    size_t length = call_size;

    for (MPI_Offset at = 0; length == (size_t)call_size; at += call_size) {
        MPI_Status status;
        length = fread(expected, 1, call_size, reference);
        memset(got, 0xee, call_size);
        MPI_OK(MPI_File_read_at(file, at, got, (int)call_size, MPI_BYTE, &status));
        REQUIRE_EQUAL(bytes_moved(&status), length);
        require_bytes(got, expected, length, at);
    }
    fclose(reference);
    free(expected);
    free(got);
}

static void step_text(char **words)
{
    MPI_OK(MPI_File_write_at(file, parse_bytes(words[1]), words[0], (int)strlen(words[0]), MPI_BYTE,
                             MPI_STATUS_IGNORE));
}

static void step_size(char **words)
{
    REQUIRE_EQUAL(size_of(file), parse_bytes(words[0]));
}

static void step_delete(char **words)
{
    MPI_OK(MPI_File_delete(words[0], MPI_INFO_NULL));
}

static void step_rename(char **words)
{
    REQUIRE(rename(words[0], words[1]) == 0);
}

static void step_unlink(char **words)
{
    REQUIRE(unlink(words[0]) == 0);
}

static void step_truncate(char **words)
{
    REQUIRE(truncate(words[0], parse_bytes(words[1])) == 0);
}

static void step_ftruncate(char **words)
{
    int fd = open(words[0], O_RDWR);
    REQUIRE(fd >= 0 && ftruncate(fd, parse_bytes(words[1])) == 0 && close(fd) == 0);
}

static void step_stat(char **words)
{
    struct stat attributes;
    struct statvfs file_system;
    REQUIRE(stat(words[0], &attributes) == 0 && statvfs(words[0], &file_system) == 0);
    REQUIRE_EQUAL(attributes.st_size, parse_bytes(words[1]));
}

static void step_chdir(char **words)
{
    REQUIRE(chdir(words[0]) == 0);
}

static void step_shell(char **words)
{
    REQUIRE_EQUAL(system(words[0]), 0); // NOLINT(cert-env33-c)
}

static void step_pause(char **words)
{
    if (rank == 0) {
        REQUIRE(mknod(words[0], S_IFREG | 0600, 0) == 0);
        while (access(words[0], F_OK) == 0)
            usleep(10000);
    }
    /* A barrier alone would spin for as long as the test takes. */
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;)
        usleep(2000);
}

static void step_exit(char **words)
{
    _exit((int)parse_bytes(words[0]));
}

static void step_return(char **words)
{
    exit((int)parse_bytes(words[0]));
}

enum performer {
    EVERY_RANK,
    ACTORS,    /* The rank that `by` named, else all. */
    ONE_ACTOR, /* The rank that `by` named, else rank 0. */
};

static const struct step {
    const char *name;
    int words;
    enum performer performer;
    void (*run)(char **words);
} steps[] = {
    {"by", 1, EVERY_RANK, step_by},               /* RANK or "all" */
    {"calls", 1, EVERY_RANK, step_calls},         /* BYTES in each later read or write; 1M at first */
    {"hint", 2, EVERY_RANK, step_hint},           /* KEY VALUE, for later opens */
    {"create", 1, EVERY_RANK, step_create},       /* PATH */
    {"update", 1, EVERY_RANK, step_update},       /* PATH, to read and write */
    {"open", 1, EVERY_RANK, step_open},           /* PATH, to read */
    {"missing", 1, EVERY_RANK, step_missing},     /* PATH, which cannot be opened */
    {"forbidden", 1, EVERY_RANK, step_forbidden}, /* PATH, which cannot be opened for writing */
    {"close", 0, EVERY_RANK, step_close},
    {"sync", 0, EVERY_RANK, step_sync},
    {"resize", 1, EVERY_RANK, step_resize},           /* SIZE */
    {"preallocate", 1, EVERY_RANK, step_preallocate}, /* SIZE */
    {"write", 3, ACTORS, step_write},                 /* SEED OFFSET LENGTH, in equal shares */
    {"interleave", 3, ACTORS, step_interleave},       /* The same, a call for each rank in turn */
    {"scatter", 2, EVERY_RANK, step_scatter}, /* SEED LENGTH, in one collective call with an irregular view */
    {"expect", 3, ACTORS, step_expect},       /* SEED OFFSET LENGTH, all of it on each rank */
    {"expect-share", 3, ACTORS, step_expect_share}, /* The same, in equal shares */
    {"matches", 1, ACTORS, step_matches},           /* PATH of a plain file with the same bytes */
    {"size", 1, ACTORS, step_size},                 /* SIZE to expect */
    {"stat", 2, ACTORS, step_stat},                 /* PATH SIZE to expect */
    {"text", 2, ONE_ACTOR, step_text},              /* TEXT OFFSET */
    {"delete", 1, ONE_ACTOR, step_delete},          /* PATH, through MPI */
    {"unlink", 1, ONE_ACTOR, step_unlink},          /* PATH */
    {"rename", 2, ONE_ACTOR, step_rename},          /* FROM TO */
    {"truncate", 2, ONE_ACTOR, step_truncate},      /* PATH SIZE */
    {"ftruncate", 2, ONE_ACTOR, step_ftruncate},    /* PATH SIZE */
    {"shell", 1, ONE_ACTOR, step_shell},            /* COMMAND */
    {"chdir", 1, EVERY_RANK, step_chdir},           /* PATH */
    {"pause", 1, EVERY_RANK, step_pause},           /* PATH: creates it, and waits until it is gone */
    {"exit", 1, EVERY_RANK, step_exit},             /* STATUS, without MPI_Finalize */
    {"return", 1, EVERY_RANK, step_return},         /* The same, through the exit handlers */
};

static const struct step *find_step(const char *name)
{
    for (size_t i = 0; i < LENGTH_OF(steps); i++) {
        if (strcmp(name, steps[i].name) == 0)
            return &steps[i];
    }
    fail("no such step");
}

int main(int argc, char **argv)
{
    start_mpi(MPI_THREAD_SINGLE);
    MPI_Info_create(&hints);
    for (int i = 1; i < argc; i++) {
        doing("word %d (%s)", i, argv[i]);
        const struct step *step = find_step(argv[i]);
        REQUIRE(i + step->words < argc);
        if (step->performer == EVERY_RANK || rank == actor ||
            (actor == ALL && (step->performer == ACTORS || rank == 0)))
            step->run(&argv[i + 1]);
        i += step->words;
        barrier();
    }
    MPI_Info_free(&hints);
    return MPI_Finalize();
}
