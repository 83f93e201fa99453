/* Turns the marks of the subjects in one compiled function into stops, with a site for each. */
#include "base/text.h"
#include "probe/lines.h"
#include "symbols/sort.h"

static const char *keep(struct probe_set *set, const char *string)
{
    return arena_copy(&set->catalog->arena, string, strlen(string));
}

uint32_t line_number(struct probe_set *set, uint32_t subject, struct source_line at)
{
    struct line_catalog *catalog = &set->catalog->lines;
    const uint64_t parts[] = {subject, at.line, hash_bytes(at.file, strlen(at.file))};
    uint64_t key = hash_bytes(parts, sizeof parts);
    if (!map_number(&set->line_numbers, key)) {
        const char *own_file = catalog->subjects.items[subject].file;
        vec_push(&catalog->lines,
                 (struct traced_line){subject, equal(own_file, at.file) ? own_file : keep(set, at.file), at.line,
                                      .charged_to = NO_LINE});
        map_set_number(&set->line_numbers, key, catalog->lines.count);
    }
    return map_number(&set->line_numbers, key) - 1;
}

bool statement_site(const struct flow *flow, uint64_t address, uint64_t *site)
{
    struct instruction instruction;
    if ((code_marks(&flow->code, address) & (MARK_START | MARK_PADDING)) != MARK_START ||
        !code_decode(&flow->code, address, UINT64_MAX, &instruction))
        return false;
    *site = instruction.landing_mark ? instruction_end(&instruction) : address;
    return true;
}

/* Until a line is reached, the time goes on being that of the line before. */
static void stop_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    (void)origin;
    struct line_catalog *catalog = &set->catalog->lines;
    if (!site->call.site)
        return;
    const struct line_stop *stop = &catalog->stops.items[set->meanings.items[site->call.site].function];
    for (uint32_t i = stop->first_step; i < stop->first_step + stop->step_count; i++) {
        const struct line_step *step = &catalog->steps.items[i];
        catalog->subjects.items[step->subject].calls_estimated |= step->kind == STEP_CALL || step->kind == STEP_BEGIN;
        if (step->kind != STEP_END) {
            catalog->lines.items[step->line].refusal = keep(set, site->refusal);
            catalog->lines.items[step->line].charged_to = set->lines_before.items[i];
        }
    }
}

static void add_stop(const struct container *container, const struct line_mark *first, const struct line_mark *end)
{
    struct probe_set *set = container->set;
    struct line_catalog *catalog = &set->catalog->lines;
    vec_push(&catalog->stops, (struct line_stop){container->id, catalog->steps.count, end - first});
    for (const struct line_mark *mark = first; mark < end; mark++) {
        bool follows = mark > first && mark[-1].step.subject == mark->step.subject;
        bool last = mark + 1 == end || mark[1].step.subject != mark->step.subject;
        vec_push(&set->lines_before, follows ? *vec_last(&set->lines_before) : mark->before);
        vec_push(&catalog->steps, mark->step);
        if (last && mark->step.kind != STEP_END)
            catalog->lines.items[mark->step.line].has_code = true;
    }
    add_site(set, (struct site){.address = first->address, .moment = BEFORE},
             (struct site_meaning){.function = catalog->stops.count - 1, .kind = EVENT_LINE},
             (struct site_origin){.file = container->file, .function = container->function, .refused = stop_refused});
}

static void decode_function(struct container *container)
{
    const struct flow *flow = container->file->flow;
    AUTO_VEC span_vec spans = {0};
    for (const struct piece *piece = flow_first_piece(flow, container->function); piece;
         piece = flow_next_piece(flow, piece))
        vec_push(&spans, (struct span){piece->start, piece->end});
    vec_sort_by_key(&spans);
    vec_each (span, &spans) {
        struct instruction instruction;
        for (uint64_t at = span->start; code_decode(&flow->code, at, span->end, &instruction);
             at = instruction_end(&instruction))
            if (!(code_marks(&flow->code, at) & MARK_PADDING))
                vec_push(&container->code, instruction);
    }
}

static bool resumes_coroutine(const struct function *function)
{
    const char *name = function->symbol_count ? function->symbols->name : "";
    return ends_with(name, ".actor") || ends_with(name, ".resume") || ends_with(name, ".destroy") ||
           ends_with(name, ".cleanup");
}

static void enter_in_catalog(struct container *container)
{
    struct probe_set *set = container->set;
    struct probe_file *file = container->file;
    struct traced_function entry = {.name = function_name(file, container->function, NULL), .module = file->name};
    uint32_t id = container->id = catalog_add_function(set->catalog, entry);
    while (set->catalog->lines.containers.count <= id)
        vec_push(&set->catalog->lines.containers, (struct line_container){.subject = NO_LINE});
    set->catalog->lines.containers.items[id] = (struct line_container){
        .subject = container->resumes ? NO_LINE : subject_of(container, 0), .continues = container->is_part};
    set->traced++;
}

/* Where the line before is not always the same, the one laid out before is the best guess. */
static void add_subject_marks(const struct container *container, uint32_t subject, line_mark_vec *all)
{
    AUTO_VEC line_mark_vec marks = {0};
    find_line_marks(container, subject, &marks);
    drop_idle_marks(container, &marks);
    vec_each (mark, &marks) {
        if (mark->before == NO_LINE && mark > marks.items)
            mark->before = mark[-1].step.line;
        if (statement_site(container->file->flow, mark->address, &mark->address))
            vec_push(all, *mark);
    }
}

void add_line_sites(struct probe_set *set, struct probe_file *file, uint64_t entry, const struct map *subjects)
{
    CLEANUP(body_deinit) struct body body = {0};
    struct container container = {set, file, flow_function_at(file->flow, entry), &body, .subjects = subjects};
    if (!container.function || container.function->start != entry || !elf_read_body(file->elf, entry, &body))
        return;
    elf_read_statements(file->elf, &body);
    decode_function(&container);
    container.is_part = container.function->symbol_count && strstr(container.function->symbols->name, ".part.");
    container.resumes = resumes_coroutine(container.function);
    enter_in_catalog(&container);

    CLEANUP(map_deinit) struct map done = {0};
    AUTO_VEC line_mark_vec marks = {0};
    for (uint32_t i = 0; i < body.instances.count; i++) {
        uint32_t subject = subject_of(&container, i);
        if (subject != NO_LINE && !map_number(&done, subject))
            add_subject_marks(&container, subject, &marks);
        map_set_number(&done, subject, 1);
    }
    vec_sort_by_key(&marks);
    for (size_t first = 0, end = 0; first < marks.count; first = end) {
        while (end < marks.count && marks.items[end].address == marks.items[first].address)
            end++;
        add_stop(&container, marks.items + first, marks.items + end);
    }
    /* Last, so that a line which starts at an exit fires before that. */
    trace_function(set, file, container.function, container.id);
    vec_free(&container.code);
}
