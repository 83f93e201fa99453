#include "base/arena.h"

#include "base/text.h"

enum {
    BLOCK_SIZE = 64 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    _Alignas(max_align_t) char bytes[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = ROUND_UP(size, _Alignof(max_align_t));
    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < size) {
        block = allocate(1, sizeof *block + MAX(size, BLOCK_SIZE));
        block->size = MAX(size, BLOCK_SIZE);
        block->older = arena->newest;
        arena->newest = block;
    }
    block->used += size;
    return block->bytes + block->used - size;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t length)
{
    return memcpy(arena_allocate(arena, length + 1), bytes, length);
}

char *arena_format(struct arena *arena, const char *format, ...)
{
    AUTO_TEXT struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_vformat(&text, format, arguments);
    va_end(arguments);
    return arena_copy(arena, text.items, text.count);
}

void arena_deinit(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
