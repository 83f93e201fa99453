/* Output streams and whole reads, on real files. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/out.h"
#include "support/unit.h"

/* The state of each test is the path of a file that does not exist yet. */
static int make_folder(void **state)
{
    char folder[] = "/tmp/sonde-out-XXXXXX";
    assert_non_null(mkdtemp(folder));
    *state = format_string("%s/file", folder);
    return 0;
}

static int remove_folder(void **state)
{
    AUTO_FREE char *path = *state;
    unlink(path);
    *strrchr(path, '/') = '\0';
    return rmdir(path);
}

static void write_file(const char *path, const char *content)
{
    struct out out;
    assert_succeeds(out_open(&out, path));
    text_add(&out.text, content);
    assert_succeeds(out_close(&out));
}

static void assert_file_holds(const char *path, const char *expected)
{
    AUTO_TEXT struct text content = {0};
    assert_succeeds(read_file(&content, "%s", path));
    assert_string_equal(text_string(&content), expected);
}

TEST(everything_arrives_in_order)
{
    struct out out;
    AUTO_TEXT struct text expected = {0};
    assert_succeeds(out_open(&out, *state));
    for (int line = 0; line < 100000; line++) {
        text_add_format(&out.text, "%d\n", line);
        text_add_format(&expected, "%d\n", line);
        out_drain(&out);
        assert_true(out.text.count < 100000);
    }
    assert_succeeds(out_close(&out));
    assert_file_holds(*state, text_string(&expected));
}

TEST(shorter_output_replaces_all_of_a_file)
{
    write_file(*state, "an earlier, longer report");
    write_file(*state, "short");
    assert_file_holds(*state, "short");
    write_file(*state, "");
    assert_file_holds(*state, "");
}

TEST(abandoning_leaves_things_as_they_were)
{
    struct out out;
    assert_succeeds(out_open(&out, *state));
    out_abandon(&out);
    assert_int_equal(access(*state, F_OK), -1);

    write_file(*state, "kept");
    assert_succeeds(out_open(&out, *state));
    text_add(&out.text, "never flushed");
    out_abandon(&out);
    assert_file_holds(*state, "kept");
}

TEST(a_full_disk_is_reported_at_the_end)
{
    struct out out;
    assert_succeeds(out_open(&out, "/dev/full"));
    text_add(&out.text, "lost");
    out_flush(&out);
    assert_int_equal(out.failure, ENOSPC);
    assert_fails_with(out_close(&out), "cannot write /dev/full: No space left");
}

static void empty_the_pipe(void *context, bool progress)
{
    (void)progress;
    int *reader = context;
    char bytes[4096];
    for (ssize_t got; (got = read(reader[0], bytes, sizeof bytes)) > 0;)
        reader[1] += (int)got;
}

TEST(a_partial_write_is_continued)
{
    enum {
        SIZE = 1 << 20
    };
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    int reader[2] = {ends[0], 0}; /* the descriptor, and how much came from it */
    struct out out = {.fd = ends[1], .on_blocked = empty_the_pipe, .context = reader};
    text_add_repeated(&out.text, 'x', SIZE);
    assert_succeeds(out_close(&out));
    empty_the_pipe(reader, true);
    assert_int_equal(reader[1], SIZE);
    close(ends[0]);
    close(ends[1]);
}

TEST(failures_name_the_file)
{
    struct out out;
    AUTO_TEXT struct text content = {0};
    assert_fails_with(out_open(&out, "/nonexistent/report"), "cannot write /nonexistent/report: No such file");
    assert_fails_with(read_file(&content, "/%s", "nonexistent"), "cannot open /nonexistent: No such file");
    assert_fails_with(read_file(&content, "/"), "cannot read /: Is a directory");
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

RUN_TESTS(IN_FOLDER(everything_arrives_in_order), IN_FOLDER(shorter_output_replaces_all_of_a_file),
          IN_FOLDER(abandoning_leaves_things_as_they_were), cmocka_unit_test(a_full_disk_is_reported_at_the_end),
          cmocka_unit_test(a_partial_write_is_continued), cmocka_unit_test(failures_name_the_file))
