/* Both tables are keyed by a hash. At a collision the next key is tried. */
#include "event/sample.h"

#include "base/text.h"

void frame_catalog_init(struct frame_catalog *catalog)
{
    *catalog = (struct frame_catalog){0};
    vec_push(&catalog->functions, (struct code_function){.name = "[unknown]", .module = "", .role = CODE_LABEL});
    vec_push(&catalog->frames, (struct code_frame){0});
}

void frame_catalog_deinit(struct frame_catalog *catalog)
{
    vec_free(&catalog->functions);
    vec_free(&catalog->frames);
    map_deinit(&catalog->function_indexes);
    map_deinit(&catalog->strings);
    arena_deinit(&catalog->arena);
}

const char *frame_catalog_string(struct frame_catalog *catalog, const char *string)
{
    if (!string)
        return NULL;
    size_t length = strlen(string);
    uint64_t key = hash_bytes(string, length);
    for (const char *known; (known = map_pointer(&catalog->strings, key)); key++)
        if (equal(known, string))
            return known;
    const char *copy = arena_copy(&catalog->arena, string, length);
    map_set_pointer(&catalog->strings, key, copy);
    return copy;
}

uint32_t frame_catalog_function(struct frame_catalog *catalog, struct code_function function)
{
    function.name = frame_catalog_string(catalog, function.name);
    function.module = frame_catalog_string(catalog, function.module);
    function.file = frame_catalog_string(catalog, function.file);
    const char *identity[] = {function.name, function.module, function.file};
    uint64_t key = hash_bytes(identity, sizeof identity);
    for (uint32_t index; (index = map_number(&catalog->function_indexes, key)); key++) {
        const struct code_function *known = &catalog->functions.items[index];
        if (known->name == function.name && known->module == function.module && known->file == function.file)
            return index;
    }
    map_set_number(&catalog->function_indexes, key, catalog->functions.count);
    vec_push(&catalog->functions, function);
    return catalog->functions.count - 1;
}

uint32_t frame_catalog_add(struct frame_catalog *catalog, struct code_frame frame)
{
    frame.file = frame_catalog_string(catalog, frame.file);
    vec_push(&catalog->frames, frame);
    return catalog->frames.count - 1;
}
