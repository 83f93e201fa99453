/* Chooses the instructions to displace, by the first two tactics:
 *
 *     1. a window of five bytes or more     | jmp trampoline | ...... |
 *     2. a window of two to four bytes      | jmp S | .. |     and nearby, in padding or in the unused end of a
 *                                                              larger window,   S: | jmp trampoline |
 *
 * Control enters a window only at its start. A call is a window's last instruction, so no return address lies inside
 * one. No jump is written across a page boundary, since only a write within a page cannot be cut in half. */
#include "splice/planner.h"
#include "symbols/sort.h"

enum {
    HOST_SIZE = 2 * ARCH_JUMP_SIZE, /* of a window with room for a springboard */
    NEAR = 4,                       /* a window is stretched over so many bytes rather than followed by another */
};

static bool fits_in_page(uint64_t address, uint64_t size)
{
    return address % ARCH_PAGE_SIZE + size <= ARCH_PAGE_SIZE;
}

static bool is_entered(const struct planner *planner, uint64_t address)
{
    return (code_marks(planner->code, address) & (MARK_TARGET | MARK_PINNED)) ||
           (planner_uses(planner, address) & USE_PINNED);
}

static bool is_available(const struct planner *planner, uint64_t address)
{
    return !(code_marks(planner->code, address) & MARK_FORBIDDEN) && !(planner_uses(planner, address) & ~USE_PINNED);
}

static bool is_free_padding(const struct planner *planner, uint64_t address)
{
    return (code_marks(planner->code, address) & MARK_PADDING) && is_available(planner, address) &&
           !is_entered(planner, address);
}

/* Adds the next instruction to the window, if that is allowed. */
static bool grow(const struct planner *planner, struct window *window)
{
    struct instruction next;
    if (window->closed || (code_marks(planner->code, window->end) & (MARK_START | MARK_PADDING)) != MARK_START ||
        !code_decode(planner->code, window->end, UINT64_MAX, &next) || !next.movable)
        return false;
    for (uint64_t at = next.address; at < instruction_end(&next); at++)
        if (!is_available(planner, at) || (at != window->start && is_entered(planner, at)))
            return false;
    window->end = window->code_end = instruction_end(&next);
    window->closed = instruction_calls(&next) || instruction_ends_flow(&next);
    return true;
}

/* Grows the window over `address`, and then towards `size` bytes. False if it cannot reach the address. */
static bool stretch(const struct planner *planner, struct window *window, uint64_t address, uint64_t size)
{
    while (window->end <= address)
        if (!grow(planner, window))
            return false;
    while (window->end - window->start < size && grow(planner, window))
        continue;
    while (window->closed && window->end - window->start < size && is_free_padding(planner, window->end))
        window->end++;
    return true;
}

static bool takes_jump(const struct window *window)
{
    return window->end - window->start >= ARCH_JUMP_SIZE && fits_in_page(window->start, ARCH_JUMP_SIZE);
}

static bool ends_in_call(const struct planner *planner, const struct window *window)
{
    return window->closed && !(code_marks(planner->code, window->code_end) & MARK_BREAK);
}

/* Lower is better. A moved call costs a mispredicted return, which is more than the extra jump of a springboard, but
 * a springboard may not be found. */
static unsigned cost_of(const struct planner *planner, const struct window *window)
{
    if (takes_jump(window))
        return (ends_in_call(planner, window) ? 100 : 0) + (window->code_end - window->start);
    bool takes_short =
        window->end - window->start >= ARCH_SHORT_JUMP_SIZE && fits_in_page(window->start, ARCH_SHORT_JUMP_SIZE);
    return takes_short ? 1000 : UINT32_MAX;
}

/* The best new window that holds the instruction at `address`. */
static unsigned best_window(const struct planner *planner, uint64_t address, struct window *best)
{
    unsigned best_cost = UINT32_MAX;
    struct instruction before = {.address = address};
    do {
        struct window window = {.start = before.address, .end = before.address};
        if (!stretch(planner, &window, address, ARCH_JUMP_SIZE))
            break;
        if (cost_of(planner, &window) < best_cost) {
            best_cost = cost_of(planner, &window);
            *best = window;
        }
        if (best_cost < 100)
            break;
    } while (address - before.address < HOST_SIZE && code_decode_before(planner->code, before.address, &before));
    return best_cost;
}

static void occupy(struct planner *planner, const struct window *window)
{
    planner_use(planner, (struct span){window->start, window->end}, USE_WINDOW);
}

static void cover(struct planner *planner, uint64_t address)
{
    enum {
        FAR = 64
    };
    struct window *last = planner->windows.count ? vec_last(&planner->windows) : NULL;
    if (last && address < last->code_end)
        return;
    struct window fresh = {0}, longer = last ? *last : fresh;
    unsigned cost = best_window(planner, address, &fresh);
    bool reaches = last && address - last->end <= FAR && stretch(planner, &longer, address, ARCH_JUMP_SIZE);
    if (reaches && (cost >= 1000 || (address - last->end <= NEAR && cost_of(planner, &longer) < 100))) {
        *last = longer;
        occupy(planner, last);
    } else if (cost != UINT32_MAX) {
        vec_push(&planner->windows, fresh);
        occupy(planner, &fresh);
    }
}

/* The end of a window that has its jump is never run again. */
static bool is_spare(const struct planner *planner, const struct map *spare, uint64_t address)
{
    return is_free_padding(planner, address) ||
           (map_number(spare, address) && !(planner_uses(planner, address) & USE_JUMP));
}

static struct span reach_of(const struct window *window)
{
    return (struct span){window->start - ARCH_SHORT_JUMP_BACK, window->start + ARCH_SHORT_JUMP_FORTH + 1};
}

static uint64_t find_spare_bytes(const struct planner *planner, const struct map *spare, const struct window *window)
{
    struct span reach = reach_of(window);
    uint64_t run = 0;
    for (uint64_t at = reach.start; at < reach.end + ARCH_JUMP_SIZE - 1; at++) {
        run = is_spare(planner, spare, at) ? run + 1 : 0;
        if (run >= ARCH_JUMP_SIZE && fits_in_page(at + 1 - ARCH_JUMP_SIZE, ARCH_JUMP_SIZE))
            return at + 1 - ARCH_JUMP_SIZE;
    }
    return 0;
}

static void offer_spare_bytes(const struct window *window, struct map *spare)
{
    if (takes_jump(window) && window->end - window->start >= HOST_SIZE)
        for (uint64_t at = window->start + ARCH_JUMP_SIZE; at < window->end; at++)
            map_set_number(spare, at, 1);
}

/* Displaces innocent instructions, only to free their bytes. */
static uint64_t displace_neighbour(struct planner *planner, struct map *spare, struct span reach)
{
    struct window best = {0};
    for (uint64_t at = reach.start - ARCH_JUMP_SIZE; at < reach.end - ARCH_JUMP_SIZE; at++) {
        struct window host = {.start = at, .end = at};
        if (fits_in_page(at, HOST_SIZE) && stretch(planner, &host, at, HOST_SIZE) && host.end - at >= HOST_SIZE &&
            (!best.start || cost_of(planner, &host) < cost_of(planner, &best)))
            best = host;
    }
    if (!best.start)
        return 0;
    vec_push(&planner->windows, best);
    occupy(planner, &best);
    offer_spare_bytes(&best, spare);
    return best.start + ARCH_JUMP_SIZE;
}

static void find_springboards(struct planner *planner)
{
    CLEANUP(map_deinit) struct map spare = {0};
    vec_each (window, &planner->windows)
        offer_spare_bytes(window, &spare);
    for (size_t i = 0, count = planner->windows.count; i < count; i++) {
        struct window window = planner->windows.items[i];
        if (takes_jump(&window))
            continue;
        uint64_t place = find_spare_bytes(planner, &spare, &window);
        place = place ? place : displace_neighbour(planner, &spare, reach_of(&window));
        planner->windows.items[i].springboard = place;
        if (place)
            planner_use(planner, (struct span){place, place + ARCH_JUMP_SIZE}, USE_JUMP);
    }
}

void choose_windows(struct planner *planner, const u64_vec *instructions)
{
    planner->windows.count = 0;
    vec_each (address, instructions)
        cover(planner, *address);
    find_springboards(planner);
    size_t kept = 0;
    vec_each (window, &planner->windows)
        if (takes_jump(window) || window->springboard)
            planner->windows.items[kept++] = *window;
    planner->windows.count = kept;
    vec_sort_by_key(&planner->windows);
}
