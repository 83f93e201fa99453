/* Decides how each site is reached.
 *
 * A site needs some instructions displaced: its own, and the loop branches that must skip it. If its own cannot be
 * (its block is too small, or it must stay in place), the site gets a detour, the third tactic: the instruction stays,
 * and every branch to it, and the instruction that runs into it, is displaced instead and passes the probe on its way.
 *
 * Each such change takes other bytes, so all windows are chosen again, until every site that is left has what it
 * needs. A round only ever turns sites into detours or refuses them, so this ends. */
#include "splice/planner.h"
#include "symbols/sort.h"

enum {
    LAST_DETOUR_ROUND = 4
};

struct detour {
    uint64_t address;
    u64_vec ways; /* the instructions that lead to it */
};

struct state {
    struct planner planner;
    const struct hindrances *hindrances;
    VEC(struct site *) sites; /* by address and moment */
    struct map detours;       /* by address */
};

static int compare_sites(const void *a, const void *b)
{
    const struct site *one = *(const struct site *const *)a, *other = *(const struct site *const *)b;
    if (one->address != other->address)
        return COMPARE(one->address, other->address);
    return one->moment != other->moment ? COMPARE(one->moment, other->moment) : COMPARE(one, other);
}

static const struct detour *detour_of(const struct state *state, const struct site *site)
{
    return site->moment <= BEFORE ? map_pointer(&state->detours, site->address) : NULL;
}

static void reset_uses(struct state *state)
{
    struct planner *planner = &state->planner;
    free(planner->uses);
    planner->uses = allocate(planner->code->span.end - planner->code->span.start, 1);
    vec_each (span, &state->hindrances->foreign)
        planner_use(planner, *span, USE_FOREIGN);
    vec_each (address, &state->hindrances->pinned)
        planner_use(planner, (struct span){*address, *address + 1}, USE_PINNED);
    vec_each (site, &state->sites)
        if (!(*site)->refusal && detour_of(state, *site))
            planner_use(planner, (struct span){(*site)->address, (*site)->address + 1}, USE_DETOUR);
}

static void list_needs(const struct state *state, u64_vec *needs)
{
    needs->count = 0;
    vec_each (each, &state->sites) {
        const struct site *site = *each;
        if (site->refusal)
            continue;
        const struct detour *detour = detour_of(state, site);
        vec_append(needs, detour ? detour->ways.items : &site->address, detour ? detour->ways.count : 1);
        vec_append(needs, site->loops, site->loop_count);
    }
    vec_sort_by_key(needs);
}

static bool is_displaced(const struct planner *planner, uint64_t address)
{
    const struct window *window = vec_find_range(&planner->windows, address);
    return window && address < window->code_end;
}

static bool all_displaced(const struct planner *planner, const uint64_t *addresses, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!is_displaced(planner, addresses[i]))
            return false;
    return true;
}

static const char *why_untouchable(const struct planner *planner, uint64_t address)
{
    if (planner_uses(planner, address) & USE_FOREIGN)
        return "its code in the process is not the file's: a debugger or another tool has changed it";
    if ((code_marks(planner->code, address) & (MARK_START | MARK_FORBIDDEN)) != MARK_START)
        return "it lies where a thread may be cancelled or restarted, or in bytes that are read as data";
    return NULL;
}

/* Returns why not, or NULL. The branches to it are added later, for all new detours at once. */
static const char *begin_detour(struct state *state, const struct site *site, struct map *fresh)
{
    uint64_t address = site->address;
    const struct code_map *code = state->planner.code;
    if (map_pointer(fresh, address))
        return NULL;
    if (((code_marks(code, address) & MARK_PINNED) && !site->direct_only) ||
        (planner_uses(&state->planner, address) & USE_PINNED))
        return "there is no room for a jump, and it can be reached through a pointer";
    struct instruction before;
    bool runs_in = !(code_marks(code, address) & MARK_BREAK);
    bool known = runs_in && code_decode_before(code, address, &before);
    /* A call just before a function is the end of another, and does not return. */
    if (known && instruction_calls(&before) && (code_marks(code, address) & MARK_CALLED))
        runs_in = before.target == address;
    if (runs_in && (!known || instruction_calls(&before)))
        return "there is no room for a jump, and a call returns to it";
    struct detour *detour = NEW(struct detour);
    detour->address = address;
    if (runs_in)
        vec_push(&detour->ways, before.address);
    map_set_pointer(fresh, address, detour);
    return NULL;
}

static void finish_detours(struct state *state, const struct map *fresh)
{
    const struct code_map *code = state->planner.code;
    for (size_t i = 0; fresh->count && i < code->edges.count; i++) {
        struct detour *detour = map_pointer(fresh, code->span.start + code->edges.items[i].to);
        if (detour)
            vec_push(&detour->ways, code->span.start + code->edges.items[i].from);
    }
    map_each (entry, fresh)
        map_set_pointer(&state->detours, entry->key, entry->pointer);
}

/* Returns whether the site has all that it needs. If not, refuses it or begins a detour. */
static bool review_site(struct state *state, struct site *site, struct map *fresh, bool may_detour)
{
    const struct planner *planner = &state->planner;
    const struct detour *detour = detour_of(state, site);
    if ((site->refusal = why_untouchable(planner, site->address)))
        return false;
    if (!all_displaced(planner, site->loops, site->loop_count))
        site->refusal = "it is the head of a loop, and there is no room for a jump at the loop's branch";
    else if (detour ? all_displaced(planner, detour->ways.items, detour->ways.count)
                    : is_displaced(planner, site->address))
        return true;
    else if (detour)
        site->refusal = "there is no room for a jump, neither there nor on every way to it";
    else if (site->moment > BEFORE || !may_detour)
        site->refusal = "there is no room for a jump";
    else
        site->refusal = begin_detour(state, site, fresh);
    return false;
}

static bool review(struct state *state, bool may_detour)
{
    CLEANUP(map_deinit) struct map fresh = {0};
    bool settled = true;
    vec_each (site, &state->sites)
        if (!(*site)->refusal)
            settled &= review_site(state, *site, &fresh, may_detour);
    finish_detours(state, &fresh);
    return settled;
}

static void state_deinit(struct state *state)
{
    map_each (entry, &state->detours) {
        vec_free(&((struct detour *)entry->pointer)->ways);
        free(entry->pointer);
    }
    map_deinit(&state->detours);
    vec_free(&state->sites);
    vec_free(&state->planner.windows);
    free(state->planner.uses);
}

void plan_sites(const struct code_map *code, const struct hindrances *hindrances, struct site *sites, size_t count,
                struct plan *plan)
{
    CLEANUP(state_deinit) struct state state = {.planner = {.code = code}, .hindrances = hindrances};
    for (size_t i = 0; i < count; i++)
        vec_push(&state.sites, &sites[i]);
    vec_sort(&state.sites, compare_sites);

    AUTO_VEC u64_vec needs = {0};
    int round = 0;
    do {
        reset_uses(&state);
        list_needs(&state, &needs);
        choose_windows(&state.planner, &needs);
    } while (!review(&state, round++ < LAST_DETOUR_ROUND));

    AUTO_VEC site_list accepted = {0};
    vec_each (site, &state.sites)
        if (!(*site)->refusal)
            vec_push(&accepted, *site);
    *plan = (struct plan){0};
    write_trampolines(&state.planner, &accepted, plan);
}

void plan_deinit(struct plan *plan)
{
    code_writer_deinit(&plan->code);
    vec_free(&plan->patches);
    vec_free(&plan->moves);
}
