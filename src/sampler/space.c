#include "sampler/space.h"

#include "base/clock.h"
#include "runtime/walk.h"
#include "target/status.h"

enum {
    MOST_NAMELESS = 1 << 16,
    /* Reading the mappings as a precaution takes at most one part in so many of the time. */
    ROUTINE_SHARE = 500,
    SUSPECT_SHARE = 100,
};
#define ROUTINE_NS (100 * MILLISECOND)

struct site {
    const struct unwind_rule *rule;
    uint32_t frame;
};

static const char nameless_code[] = "[jit code]";

static uint64_t hash_layout(const struct maps *maps)
{
    uint64_t hash = 0;
    vec_each (mapping, maps) {
        const uint64_t marks[] = {hash, mapping->start, mapping->end, mapping->inode, mapping->offset};
        hash = mapping->executable ? hash_bytes(marks, sizeof marks) : hash;
    }
    return hash;
}

static void forget_sites(struct space *space)
{
    map_deinit(&space->sites);
    arena_deinit(&space->site_arena);
    space->sites = (struct map){0};
    space->site_arena = (struct arena){0};
}

static void find_regions(struct space *space)
{
    AUTO_VEC module_vec modules = {0};
    process_modules(&space->process, &space->code->modules, &modules);
    if (space->regions.count && process_fate(&space->process) != PROCESS_LIVES)
        return; /* it went away meanwhile, and its modules with it */
    forget_sites(space);
    space->regions.count = 0;
    vec_each (mapping, &space->process.maps) {
        if (!mapping->executable)
            continue;
        struct code_region region = {.start = mapping->start, .end = mapping->end};
        const struct module *module = vec_find_range(&modules, mapping->start);
        if (module) {
            region.file = code_file_of(space->code, module->file);
            region.bias = module->bias;
        } else if (equal(mapping->path, "[vdso]")) {
            region.file = code_vdso(space->code, &space->process, (struct span){region.start, region.end});
            region.bias =
                region.start - (region.file && region.file->elf ? elf_facts(region.file->elf)->extent.start : 0);
        }
        vec_push(&space->regions, region);
    }
}

static bool take_maps(struct space *space, uint64_t began_ns)
{
    uint64_t layout = hash_layout(&space->process.maps);
    bool changed = layout != space->layout;
    space->read_ns = now_ns();
    /* One reading that was preempted says nothing about the next. */
    space->cost_ns = MIN(space->read_ns - began_ns, 2 * space->cost_ns + 100 * MICROSECOND);
    space->layout = layout;
    if (changed)
        find_regions(space);
    return changed;
}

struct error *space_open(struct space *space, struct code *code, pid_t pid)
{
    *space = (struct space){.code = code, .ended = true};
    uint64_t began_ns = now_ns();
    TRY(process_open(&space->process, pid));
    space->ended = false;
    take_maps(space, began_ns);
    return NULL;
}

static bool follow_exec(struct space *space)
{
    struct process fresh;
    if (failed(process_open(&fresh, space->process.pid)))
        return false;
    space_name_frames(space);
    perf_map_deinit(&space->jit);
    map_deinit(&space->nameless);
    space->nameless = (struct map){0};
    process_close(&space->process);
    space->process = fresh;
    space->layout = 0;
    return true;
}

bool space_refresh(struct space *space)
{
    uint64_t began_ns = now_ns();
    enum process_fate fate = space->ended ? PROCESS_ENDED : process_fate(&space->process);
    space->ended = fate == PROCESS_ENDED;
    if (space->ended || (fate == PROCESS_REPLACED ? !follow_exec(space) : failed(process_refresh(&space->process))))
        return false;
    return take_maps(space, began_ns);
}

bool space_suspect(struct space *space)
{
    if (now_ns() - space->futile_ns < SUSPECT_SHARE * space->cost_ns)
        return false;
    bool changed = space_refresh(space);
    space->futile_ns = changed ? 0 : now_ns();
    return changed;
}

void space_check(struct space *space, uint64_t now)
{
    bool old = now > space->read_ns + MAX(ROUTINE_NS, ROUTINE_SHARE * space->cost_ns);
    if (!space->ended && (old || process_fate(&space->process) != PROCESS_LIVES))
        space_refresh(space);
}

bool space_rule(struct space *space, uint64_t address, const struct unwind_rule **rule, struct code_file **unprepared)
{
    struct site *site = map_pointer(&space->sites, address);
    if (!site) {
        const struct code_region *region = space_region(space, address);
        *rule = NULL;
        if (!region || !region->file)
            return region;
        if (!region->file->table) {
            *unprepared = region->file;
            return false;
        }
        site = arena_allocate(&space->site_arena, sizeof *site);
        site->rule = unwind_find(region->file->table, address - region->bias);
        map_set_pointer(&space->sites, address, site);
    }
    *rule = site->rule;
    return true;
}

static void read_perf_map(struct space *space)
{
    struct task_status status;
    if (!space->jit.opened && !space->ended && !failed(status_read_brief(space->process.pid, 0, &status))) {
        AUTO_FREE char *root = format_string("/proc/%d/root", space->process.live_tid);
        perf_map_open(&space->jit, root, status.inner_tid ? status.inner_tid : status.tid, status.uids[ID_EFFECTIVE]);
    }
    perf_map_update(&space->jit);
    space->jit_read_ns = now_ns();
}

static struct code_frame jit_frame(struct space *space, const char *name)
{
    struct code_function function = {.name = name, .module = "[jit]"};
    return (struct code_frame){.function = frame_catalog_function(space->code->catalog, function)};
}

static uint32_t frame_in_jit_code(struct space *space, uint64_t address)
{
    if (now_ns() - space->jit_read_ns > (space->jit.opened ? MILLISECOND : ROUTINE_NS))
        read_perf_map(space);
    struct jit_symbol *symbol = perf_map_find(&space->jit, address);
    if (symbol && !symbol->mark)
        symbol->mark = frame_catalog_add(space->code->catalog, jit_frame(space, symbol->name));
    if (symbol)
        return symbol->mark;
    uint32_t frame = map_number(&space->nameless, address);
    if (frame || space->nameless.count >= MOST_NAMELESS)
        return frame ? frame : code_label(space->code, nameless_code);
    frame = frame_catalog_add(space->code->catalog, jit_frame(space, nameless_code));
    map_set_number(&space->nameless, address, frame);
    return frame;
}

uint32_t space_frame(struct space *space, uint64_t address)
{
    struct site *site = map_pointer(&space->sites, address);
    if (site && site->frame)
        return site->frame;
    const struct code_region *region = space_region(space, address);
    if (!region)
        return code_label(space->code, "[unknown]");
    if (!region->file)
        return frame_in_jit_code(space, address);
    uint32_t frame = code_frame_at(space->code, region->file, address - region->bias);
    if (site)
        site->frame = frame;
    return frame;
}

bool space_name_frames(struct space *space)
{
    if (space->nameless.count)
        read_perf_map(space);
    map_each (entry, &space->nameless) {
        const struct jit_symbol *symbol = perf_map_find(&space->jit, entry->key);
        if (symbol)
            space->code->catalog->frames.items[entry->number] = jit_frame(space, symbol->name);
    }
    return !space->nameless.count || space->jit.opened;
}

void space_close(struct space *space)
{
    process_close(&space->process);
    vec_free(&space->regions);
    forget_sites(space);
    perf_map_deinit(&space->jit);
    map_deinit(&space->nameless);
}
