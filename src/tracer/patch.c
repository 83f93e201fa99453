#include "tracer/patch.h"

#include <errno.h>

#include "arch/arch.h"

/* Patches of one kind in one page, which are written in one go. */
struct batch {
    const struct patch *first, *end;
    uint32_t place, size;
    uint8_t bytes[ARCH_PAGE_SIZE];
};

static bool belong_together(const struct patch *one, const struct patch *other)
{
    return one->kind == other->kind && one->place / ARCH_PAGE_SIZE == other->place / ARCH_PAGE_SIZE;
}

static bool read_batch(const struct process *process, uint64_t module_start, struct batch *batch)
{
    batch->place = batch->first->place;
    batch->size = batch->end[-1].place + batch->end[-1].size - batch->place;
    return process_read(process, module_start + batch->place, batch->bytes, batch->size);
}

struct error *patches_apply(const struct process *process, uint64_t module_start, const patch_vec *patches)
{
    struct batch batch;
    for (size_t next = 0; next < patches->count; next = batch.end - patches->items) {
        batch.first = batch.end = &patches->items[next];
        while (batch.end < patches->items + patches->count && belong_together(batch.first, batch.end))
            batch.end++;
        bool as_planned = read_batch(process, module_start, &batch);
        for (const struct patch *patch = batch.first; as_planned && patch < batch.end; patch++) {
            uint8_t *bytes = batch.bytes + (patch->place - batch.place);
            as_planned = memcmp(bytes, patch->before, patch->size) == 0;
            memcpy(bytes, patch->after, patch->size);
        }
        if (!as_planned)
            return error_code(error_new("the code of %d (%s) keeps changing", process->pid, process->name), EAGAIN);
        TRY(process_write(process, module_start + batch.place, batch.bytes, batch.size));
    }
    return NULL;
}

/* A short jump that cannot be undone still needs its springboard, and that may need the window that it lies in. */
static bool is_needed(const struct patch *patch, const span_vec *kept)
{
    vec_each (reach, kept)
        if (patch->kind == PATCH_SPRINGBOARD ? patch->window_start == reach->start + ARCH_SHORT_JUMP_BACK
                                             : patch->window_end > reach->start && patch->window_start < reach->end)
            return true;
    return false;
}

/* Returns whether it changed the batch. */
static bool undo_batch(struct batch *batch, span_vec *kept, size_t *stuck)
{
    enum {
        MOST_KEPT = 1024
    };
    bool changed = false;
    for (const struct patch *patch = batch->first; patch < batch->end; patch++) {
        uint8_t *bytes = batch->bytes + (patch->place - batch->place);
        if (memcmp(bytes, patch->before, patch->size) == 0)
            continue;
        if (memcmp(bytes, patch->after, patch->size) == 0 &&
            (patch->kind == PATCH_SHORT_JUMP || !is_needed(patch, kept))) {
            memcpy(bytes, patch->before, patch->size);
            changed = true;
            continue;
        }
        ++*stuck;
        if (patch->kind == PATCH_SHORT_JUMP && kept->count < MOST_KEPT)
            vec_push(kept, (struct span){patch->place - ARCH_SHORT_JUMP_BACK,
                                         patch->place + ARCH_SHORT_JUMP_FORTH + ARCH_JUMP_SIZE});
    }
    return changed;
}

struct error *patches_undo(const struct process *process, uint64_t module_start, const patch_vec *patches,
                           size_t *stuck)
{
    AUTO_VEC span_vec kept = {0};
    struct batch batch;
    for (size_t left = patches->count; left; left = batch.first - patches->items) {
        batch.first = batch.end = &patches->items[left];
        while (batch.first > patches->items && belong_together(batch.first - 1, batch.end - 1))
            batch.first--;
        if (read_batch(process, module_start, &batch) && undo_batch(&batch, &kept, stuck))
            TRY(process_write(process, module_start + batch.place, batch.bytes, batch.size));
    }
    return NULL;
}

bool patch_is_applied(const struct process *process, uint64_t module_start, const struct patch *patch)
{
    uint8_t bytes[PATCH_MOST_BYTES];
    return patch->size <= sizeof bytes && process_read(process, module_start + patch->place, bytes, patch->size) &&
           memcmp(bytes, patch->before, patch->size) != 0;
}

void patches_hide(uint64_t module_start, const patch_vec *patches, struct span span, uint8_t *bytes)
{
    vec_each (patch, patches) {
        uint64_t address = module_start + patch->place;
        if (address >= span.start && address + patch->size <= span.end &&
            memcmp(bytes + (address - span.start), patch->after, patch->size) == 0)
            memcpy(bytes + (address - span.start), patch->before, patch->size);
    }
}

bool patches_are_sound(const patch_vec *patches)
{
    vec_each (patch, patches) {
        if (patch->kind >= PATCH_KINDS || !patch->size || patch->size > PATCH_MOST_BYTES ||
            patch->place % ARCH_PAGE_SIZE + patch->size > ARCH_PAGE_SIZE)
            return false;
        const struct patch *before = patch - (patch > patches->items);
        if (before != patch && (before->kind == patch->kind ? (uint64_t)before->place + before->size > patch->place
                                                            : before->kind > patch->kind))
            return false;
    }
    return true;
}
