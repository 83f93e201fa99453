/* The small readers: cursors, the sort, decompression, and one file's lookups. */
#include <fcntl.h>
#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/file.h"
#include "support/unit.h"
#include "symbols/inflate.h"
#include "symbols/ranges.h"
#include "symbols/sort.h"

#define LIBC "/usr/lib/x86_64-linux-gnu/libc.so.6"
#define CURSOR(literal) cursor_over((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1}, 0)

TEST(a_cursor_fails_for_good_at_the_end)
{
    struct cursor in = CURSOR("\xe5\x8e\x26\x7f\xfe\xffname\0\x80");
    assert_int_equal(cursor_uleb(&in), 624485);
    assert_int_equal(cursor_sleb(&in), -1);
    assert_int_equal(cursor_signed(&in, 2), -2);
    assert_string_equal(cursor_string(&in), "name");
    assert_false(in.bad);
    cursor_uleb(&in);
    assert_true(in.bad && cursor_take(&in, 0).bad);

    in = CURSOR("unterminated");
    assert_string_equal(cursor_string(&in), "");
    assert_true(in.bad);
}

TEST(the_sort_is_stable)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 200; round++) {
        AUTO_VEC span_vec items = {0};
        uint64_t mask = random_next(&seed) & random_next(&seed) >> round % 64, sum = 0;
        for (uint64_t i = 0; i < 3 * round; i++) {
            vec_push(&items, (struct span){random_next(&seed) & mask, i});
            sum += vec_last(&items)->start * (i + 1);
        }
        vec_sort_by_key(&items);
        vec_each (item, &items) {
            assert_true(item == items.items || item[-1].start < item->start ||
                        (item[-1].start == item->start && item[-1].end < item->end));
            sum -= item->start * (item->end + 1);
        }
        assert_int_equal(sum, 0);
    }
}

static struct bytes pack(enum compression compression, struct bytes plain, uint8_t *packed, size_t room)
{
    size_t size = compression == COMPRESSION_XZ ? 0 : room;
    if (compression == COMPRESSION_ZLIB)
        assert_int_equal(compress(packed, &size, plain.data, plain.size), Z_OK);
    else if (compression == COMPRESSION_ZSTD)
        size = ZSTD_compress(packed, room, plain.data, plain.size, 1);
    else
        assert_int_equal(
            lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, plain.data, plain.size, packed, &size, room), LZMA_OK);
    return (struct bytes){packed, size};
}

TEST(decompression_stops_at_its_limit)
{
    enum {
        SIZE = 3 << 20
    };
    static uint8_t plain[SIZE], room[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        plain[i] = i % 251;
    for (enum compression each = COMPRESSION_ZLIB; each <= COMPRESSION_XZ; each++) {
        struct bytes packed = pack(each, (struct bytes){plain, SIZE}, room, SIZE);
        AUTO_VEC byte_vec out = {0};
        assert_true(inflate_bytes(each, packed, SIZE, &out));
        assert_int_equal(out.count, SIZE);
        assert_int_equal(memcmp(out.items, plain, SIZE), 0);
        out.count = 0;
        assert_false(inflate_bytes(each, packed, 1000, &out));
        assert_in_range(out.count, 0, 1001);
        assert_false(inflate_bytes(each, packed, SIZE - 1, &out));
        assert_false(inflate_bytes(each, (struct bytes){packed.data, packed.size - 1}, SIZE, &out));
    }
}

TEST(a_name_finds_its_default_version)
{
    struct elf_file *file = NULL;
    assert_succeeds(elf_open(LIBC, &file));
    const struct symbol *wait = elf_find_symbol(file, "pthread_cond_wait");
    assert_true(wait && wait->exported && !wait->old_version);
    assert_int_equal(elf_find_symbol(file, "memcpy")->kind, SYMBOL_IFUNC);
    assert_null(elf_find_symbol(file, "no_such_name"));
    elf_close(file);
}

TEST(cfa_rules_do_not_depend_on_the_order_of_questions)
{
    struct elf_file *file = NULL;
    assert_succeeds(elf_open(LIBC, &file));
    const struct fde *fde = vec_find_range(elf_fdes(file), elf_find_symbol(file, "malloc")->address);
    AUTO_VEC u64_vec offsets = {0};
    for (uint64_t address = fde->start; address < fde->end; address++)
        vec_push(&offsets, fde_cfa_at(file, fde, address).offset);
    for (size_t i = offsets.count; i--;)
        assert_int_equal(fde_cfa_at(file, fde, fde->start + i).offset, offsets.items[i]);
    assert_int_equal(fde_cfa_at(file, fde, fde->start).offset, 8);
    assert_false(fde_cfa_at(file, fde, fde->end).known);
    elf_close(file);
}

TEST(a_file_may_shrink_while_it_is_open)
{
    AUTO_TEXT struct text content = {0};
    assert_succeeds(read_file(&content, LIBC));
    AUTO_CLOSE int fd = memfd_create("copy", 0);
    assert_true(write_fully(fd, content.items, content.count));
    struct elf_file *file = NULL;
    assert_succeeds(elf_open_fd(dup(fd), "copy", "", &file));
    assert_int_equal(ftruncate(fd, 100), 0);
    const struct elf_area *area = vec_last(elf_code_areas(file));
    size_t available;
    const uint8_t *bytes = elf_bytes(file, area->start, &available);
    assert_true(available >= area->end - area->start && bytes[available - 1] == 0);
    assert_int_equal(elf_fdes(file)->count + elf_relocations(file)->count, 0);
    assert_true(elf_problems(file)->count);
    elf_close(file);
}

RUN_TESTS(cmocka_unit_test(a_cursor_fails_for_good_at_the_end), cmocka_unit_test(the_sort_is_stable),
          cmocka_unit_test(decompression_stops_at_its_limit), cmocka_unit_test(a_name_finds_its_default_version),
          cmocka_unit_test(cfa_rules_do_not_depend_on_the_order_of_questions),
          cmocka_unit_test(a_file_may_shrink_while_it_is_open))
