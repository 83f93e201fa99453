#include "event/catalog.h"

const char *catalog_keep(struct catalog *catalog, const char *string)
{
    return string ? arena_copy(&catalog->arena, string, strlen(string)) : NULL;
}

uint32_t catalog_add_function(struct catalog *catalog, struct traced_function function)
{
    function.name = catalog_keep(catalog, function.name);
    function.module = catalog_keep(catalog, function.module);
    function.source = catalog_keep(catalog, function.source);
    vec_push(&catalog->functions, function);
    return catalog->functions.count - 1;
}

void catalog_add_refusal(struct catalog *catalog, struct refusal refusal)
{
    refusal.name = catalog_keep(catalog, refusal.name);
    refusal.module = catalog_keep(catalog, refusal.module);
    refusal.reason = catalog_keep(catalog, refusal.reason);
    vec_push(&catalog->refusals, refusal);
}

void catalog_deinit(struct catalog *catalog)
{
    vec_free(&catalog->functions);
    vec_free(&catalog->refusals);
    vec_free(&catalog->lines.subjects);
    vec_free(&catalog->lines.lines);
    vec_free(&catalog->lines.steps);
    vec_free(&catalog->lines.stops);
    vec_free(&catalog->lines.containers);
    arena_deinit(&catalog->arena);
}
