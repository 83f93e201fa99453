#include "event/catalog.h"

static const char *keep(struct catalog *catalog, const char *string)
{
    return string ? arena_copy(&catalog->arena, string, strlen(string)) : NULL;
}

uint32_t catalog_add_function(struct catalog *catalog, struct traced_function function)
{
    function.name = keep(catalog, function.name);
    function.module = keep(catalog, function.module);
    function.source = keep(catalog, function.source);
    vec_push(&catalog->functions, function);
    return catalog->functions.count - 1;
}

void catalog_add_refusal(struct catalog *catalog, struct refusal refusal)
{
    refusal.name = keep(catalog, refusal.name);
    refusal.module = keep(catalog, refusal.module);
    refusal.reason = keep(catalog, refusal.reason);
    vec_push(&catalog->refusals, refusal);
}

void catalog_deinit(struct catalog *catalog)
{
    vec_free(&catalog->functions);
    vec_free(&catalog->refusals);
    arena_deinit(&catalog->arena);
}
