/* What every plan must keep to, checked on the entries and exits of real libraries. */
#include "splice/exits.h"
#include "support/unit.h"

typedef VEC(struct site) site_vec;

enum {
    IN_WINDOW = 1,
    WRITTEN = 2
};

static void list_sites(const struct flow *flow, site_vec *sites)
{
    CLEANUP(outline_deinit) struct outline outline = {0};
    vec_each (function, &flow->functions) {
        flow_outline(flow, function, &outline);
        vec_push(sites, (struct site){.address = outline.entry, .moment = AT_CALL});
        vec_each (leave, &outline.exits)
            vec_push(sites, (struct site){.address = leave->address, .moment = leave->moment});
    }
}

static void check_window(const struct code_map *code, struct span window, uint8_t *seen)
{
    bool returns_inside = false;
    assert_true(code_marks(code, window.start) & MARK_START);
    for (uint64_t at = window.start; at < window.end; at++) {
        uint8_t marks = code_marks(code, at);
        assert_false(returns_inside || (marks & MARK_FORBIDDEN));
        assert_false(at != window.start && (marks & (MARK_TARGET | MARK_PINNED)));
        assert_false(seen[at - code->span.start] & IN_WINDOW);
        seen[at - code->span.start] |= IN_WINDOW;
        struct instruction last;
        if (!(marks & MARK_PADDING) && code_decode_before(code, at + 1, &last)) {
            assert_true(last.movable);
            returns_inside = instruction_calls(&last);
        }
    }
}

static void check_patch(const struct code_map *code, const struct planned_patch *patch, uint8_t *seen)
{
    uint64_t size = patch->kind == PATCH_SHORT_JUMP ? ARCH_SHORT_JUMP_SIZE : ARCH_JUMP_SIZE;
    assert_true(patch->address % ARCH_PAGE_SIZE + size <= ARCH_PAGE_SIZE);
    if (patch->kind == PATCH_SHORT_JUMP)
        assert_in_range(patch->target, patch->address - ARCH_SHORT_JUMP_BACK, patch->address + ARCH_SHORT_JUMP_FORTH);
    for (uint64_t at = patch->address; at < patch->address + size; at++) {
        uint8_t *use = &seen[at - code->span.start];
        assert_false(*use & WRITTEN);
        assert_true((*use & IN_WINDOW) || (code_marks(code, at) & MARK_PADDING));
        assert_false(at != patch->window.start &&
                     (code_marks(code, at) & (MARK_TARGET | MARK_PINNED | MARK_FORBIDDEN)));
        *use |= WRITTEN;
    }
}

static void check_file(const char *path)
{
    struct elf_file *file = NULL;
    struct flow *flow = NULL;
    assert_succeeds(elf_open(path, &file));
    assert_succeeds(flow_create(file, &flow));
    AUTO_VEC site_vec sites = {0};
    CLEANUP(plan_deinit) struct plan plan = {0};
    list_sites(flow, &sites);
    plan_sites(&flow->code, &(struct hindrances){0}, sites.items, sites.count, &plan);
    assert_true(plan.patches.count > 1000);
    AUTO_FREE uint8_t *seen = allocate(flow->code.span.end - flow->code.span.start, 1);
    vec_each (patch, &plan.patches)
        if (patch->kind != PATCH_SPRINGBOARD)
            check_window(&flow->code, patch->window, seen);
    vec_each (patch, &plan.patches)
        check_patch(&flow->code, patch, seen);
    flow_destroy(flow);
    elf_close(file);
}

TEST(plans_for_real_code_are_sound)
{
    check_file("/usr/lib/x86_64-linux-gnu/libc.so.6");
    check_file("/usr/lib/x86_64-linux-gnu/libstdc++.so.6");
    check_file("/usr/lib/x86_64-linux-musl/libc.so");
    check_file("/usr/bin/python3.11");
}

RUN_TESTS(cmocka_unit_test(plans_for_real_code_are_sound))
