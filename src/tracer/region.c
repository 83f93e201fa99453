#include "tracer/region.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/blob.h"
#include "base/file.h"

void regions_find(const struct process *process, region_vec *regions)
{
    regions->count = 0;
    vec_each (mapping, &process->maps) {
        if (mapping->offset || mapping->shared || !equal(mapping->path, "/memfd:" REGION_FILE_NAME))
            continue;
        struct region region = {.span = {mapping->start, mapping->end}};
        size_t most_patches = (mapping->end - mapping->start - sizeof region.header) / sizeof(struct patch);
        if (!process_read(process, mapping->start, &region.header, sizeof region.header) ||
            region.header.magic != REGION_MAGIC || region.header.patch_count > MIN(most_patches, (size_t)1 << 24) ||
            region.header.module_start % ARCH_PAGE_SIZE)
            region.header = (struct region_header){0};
        vec_push(regions, region);
    }
}

bool region_has_module(const struct process *process, const struct region *region)
{
    const struct mapping *first = maps_find(&process->maps, region->header.module_start);
    return region->header.magic && first && first->start == region->header.module_start && !first->offset &&
           first->inode == region->header.module_inode;
}

bool region_is_applied(const struct process *process, const struct region *region)
{
    /* The last patch is the last to be written and the first to be undone. */
    struct patch last;
    uint64_t count = region->header.patch_count;
    return region_has_module(process, region) && count &&
           process_read(process, region->span.start + sizeof region->header + (count - 1) * sizeof last, &last,
                        sizeof last) &&
           patch_is_applied(process, region->header.module_start, &last);
}

void region_read_log(const struct process *process, const struct region *region, patch_vec *patches)
{
    patches->count = region->header.patch_count;
    vec_reserve(patches, patches->count);
    if (!process_read(process, region->span.start + sizeof region->header, patches->items,
                      patches->count * sizeof(struct patch)) ||
        !patches_are_sound(patches))
        patches->count = 0;
}

/* A thread between a short jump and its springboard goes back to the window, since the springboard is about to go. */
static struct error *leave_springboards(const struct stop *stop, uint64_t module_start, const patch_vec *patches,
                                        resume_point_vec *points)
{
    size_t first = vec_lower_bound(patches, kind, PATCH_SPRINGBOARD),
           end = vec_lower_bound(patches, kind, PATCH_SHORT_JUMP);
    const patch_vec springboards = {.items = patches->items + first, .count = end - first};
    vec_each (point, points) {
        size_t index = vec_lower_bound(&springboards, place, point->pc - module_start);
        const struct patch *patch = index < springboards.count ? &springboards.items[index] : NULL;
        if (patch && module_start + patch->place == point->pc && patch_is_applied(stop->process, module_start, patch))
            TRY(resume_point_move(stop, point, module_start + patch->window_start));
    }
    return NULL;
}

struct error *region_undo(const struct stop *stop, const struct region *region, resume_point_vec *points, size_t *stuck)
{
    if (!region_has_module(stop->process, region) || region->header.undone)
        return NULL;
    AUTO_VEC patch_vec patches = {0};
    size_t before = *stuck;
    region_read_log(stop->process, region, &patches);
    TRY(leave_springboards(stop, region->header.module_start, &patches, points));
    TRY(patches_undo(stop->process, region->header.module_start, &patches, stuck));
    const uint64_t undone = *stuck == before;
    return process_write(stop->process, region->span.start + offsetof(struct region_header, undone), &undone,
                         sizeof undone);
}

static uint64_t agent_offset(const struct draft *draft)
{
    return ROUND_UP(sizeof(struct region_header) + draft->plan->patches.count * sizeof(struct patch), 64);
}

static uint64_t code_offset(const struct draft *draft)
{
    return ROUND_UP(agent_offset(draft) + agent_blob_size, 64);
}

uint64_t draft_size(const struct draft *draft)
{
    return ROUND_UP(code_offset(draft) + draft->plan->code.bytes.count, ARCH_PAGE_SIZE);
}

/* Each is a private mapping of the same empty file, which only gives it a name. */
struct error *drafts_map(struct loan *loan, struct draft *drafts, size_t count)
{
    struct process *process = loan->stop->process;
    uint64_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, draft_size(&drafts[i]));
    int theirs;
    AUTO_CLOSE int ours = -1;
    TRY(loan_create_file(loan, REGION_FILE_NAME, largest, &theirs, &ours));
    for (struct draft *draft = drafts; draft < drafts + count; draft++) {
        TRY(process_refresh(process));
        uint64_t room = maps_find_room(&process->maps, (struct span){draft->module.start, draft->module.end},
                                       draft_size(draft), ARCH_JUMP_REACH);
        if (!room)
            return error_new("there is no free memory within 2 GB of %s in %d (%s)", draft->module.file->name,
                             process->pid, process->name);
        TRY(LOAN_CALL(loan, "map the probes' code", &draft->address, SYS_mmap, room, draft_size(draft),
                      PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE, theirs, 0));
    }
    return NULL;
}

static struct patch link_patch(const struct draft *draft, const struct planned_patch *planned)
{
    const struct module *module = &draft->module;
    uint64_t origin = module->start - module->bias, address = planned->address + module->bias;
    struct patch patch = {planned->address - origin, planned->window.start - origin, planned->window.end - origin,
                          planned->kind,
                          .size = planned->kind == PATCH_SHORT_JUMP ? ARCH_SHORT_JUMP_SIZE : ARCH_JUMP_SIZE};
    size_t available;
    memcpy(patch.before, elf_bytes(module->file->elf, planned->address, &available), patch.size);
    if (planned->kind == PATCH_SHORT_JUMP)
        arch_encode_short_jump(patch.after, address, planned->target + module->bias);
    else
        arch_encode_jump(patch.after, address, draft->address + code_offset(draft) + planned->target);
    return patch;
}

struct error *draft_fill(const struct process *process, struct draft *draft, const struct agent_config *config)
{
    const struct code_writer *code = &draft->plan->code;
    AUTO_FREE uint8_t *image = allocate(draft_size(draft), 1);
    vec_each (planned, &draft->plan->patches)
        vec_push(&draft->patches, link_patch(draft, planned));
    struct region_header header = {
        0, draft->module.start, draft->module.file->inode, config->shared, draft->patches.count, draft->edition, 0};
    memcpy(image, &header, sizeof header);
    memcpy(image + sizeof header, draft->patches.items, draft->patches.count * sizeof(struct patch));
    memcpy(image + agent_offset(draft), agent_blob, agent_blob_size);
    memcpy(image + agent_offset(draft) + AGENT_CONFIG, config, sizeof *config);
    memcpy(image + code_offset(draft), code->bytes.items, code->bytes.count);
    struct link_addresses addresses = {draft->address + code_offset(draft), draft->address + agent_offset(draft),
                                       draft->module.bias};
    if (!arch_link(code, addresses, image + code_offset(draft)))
        return error_new("code of %s refers to an address that its trampolines cannot reach", draft->module.file->name);
    TRY(process_write(process, draft->address, image, code_offset(draft) + code->bytes.count));
    header.magic = REGION_MAGIC;
    return process_write(process, draft->address, &header.magic, sizeof header.magic);
}

struct error *draft_apply(const struct stop *stop, const struct draft *draft, resume_point_vec *points)
{
    const struct plan *plan = draft->plan;
    vec_each (point, points) {
        uint64_t address = point->pc - draft->module.bias;
        size_t index = vec_lower_bound(&plan->moves, address, address);
        if (index < plan->moves.count && plan->moves.items[index].address == address)
            TRY(resume_point_move(stop, point, draft->address + code_offset(draft) + plan->moves.items[index].offset));
    }
    return patches_apply(stop->process, draft->module.start, &draft->patches);
}
