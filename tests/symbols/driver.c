/* Prints what src/symbols finds in files, a record a line, with its kind first and tabs between its fields:
 *
 *     symbols-driver TOPIC,TOPIC... ROOT PATH...
 *
 * ROOT is "" for the real one. The topic "all" stands for every one. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "symbols/cfi.h"
#include "symbols/demangle.h"
#include "symbols/ranges.h"
#include "symbols/signature.h"
#include "symbols/source.h"
#include "symbols/usdt.h"

#define HEX "%#" PRIx64
#define or_dash(string) ((string) ?: "-")

static void print_error(struct error *error)
{
    if (!error)
        return;
    printf("error\t%s\n", error->message);
    vec_each (remedy, &error->remedies)
        printf("remedy\t%s\n", *remedy);
    error_free(error);
}

static void print_facts(struct elf_file *file)
{
    const struct elf_facts *facts = elf_facts(file);
    printf("facts\t%s\t%s\t%s\t%s%s%s\n", or_dash(facts->soname), or_dash(facts->interpreter), or_dash(facts->build_id),
           facts->fixed_address ? "fixed" : "pie", facts->text_relocations ? ",textrel" : "", facts->go ? ",go" : "");
}

static void print_area_list(struct elf_file *file, const char *kind, const elf_area_vec *areas)
{
    vec_each (area, areas) {
        size_t available;
        if (!elf_bytes(file, area->start, &available) || available < area->end - area->start ||
            (area > areas->items && area[-1].end > area->start))
            abort();
        printf("%s\t" HEX "\t" HEX "\n", area->stubs ? "stubs" : kind, area->start, area->end);
    }
}

static void print_areas(struct elf_file *file)
{
    print_area_list(file, "code", elf_code_areas(file));
    print_area_list(file, "data", elf_data_areas(file));
}

static void print_symbols(struct elf_file *file)
{
    static const char *const kinds[] = {"function", "ifunc", "label", "object"};
    struct arena arena = {0};
    vec_each (symbol, elf_symbols(file))
        printf("symbol\t" HEX "\t%" PRIu64 "\t%s\t%s\t%s\t%s\t%s\n", symbol->address, symbol->size, symbol->name,
               or_dash(symbol->old_version), kinds[symbol->kind], symbol->exported ? "exported" : "-",
               demangle(&arena, symbol->name, DEMANGLE_SHORT));
    arena_deinit(&arena);
}

static void print_relocations(struct elf_file *file)
{
    vec_each (relocation, elf_relocations(file))
        printf("relocation\t" HEX "\t" HEX "\t%s\t%s\n", relocation->slot, relocation->target,
               or_dash(relocation->name), relocation->ifunc ? "ifunc" : "-");
}

static void print_ranges(struct elf_file *file)
{
    uint64_t reached = 0;
    vec_each (range, elf_code_ranges(file)) {
        const struct elf_area *area = vec_find_range(elf_code_areas(file), range->start);
        if (range->start < reached || range->start >= range->end || !area || area->stubs || range->end > area->end)
            abort();
        reached = range->end;
        printf("range\t" HEX "\t" HEX "\t%s\t%s\n", range->start, range->end,
               range->symbols ? range->symbols->name : "-", range->sized ? "sized" : "guessed");
    }
}

static void print_fdes(struct elf_file *file)
{
    vec_each (fde, elf_fdes(file)) {
        AUTO_VEC u64_vec pads = {0};
        printf("fde\t" HEX "\t" HEX "\t%s\n", fde->start, fde->end,
               fde_landing_pads(file, fde, &pads) ? "-" : "damaged");
        vec_each (pad, &pads)
            printf("pad\t" HEX "\n", *pad);
    }
}

static void print_rows(struct elf_file *file)
{
    static struct cfi cfi;
    vec_each (fde, elf_fdes(file))
        for (cfi_start(&cfi, elf_eh_frame(file), fde); cfi_next_row(&cfi);) {
            struct cfa_rule cfa = fde_cfa_at(file, fde, cfi.end - 1);
            printf("row\t" HEX "\t%d\t%u\t%" PRId64, cfi.start, cfa.known, cfa.reg, cfa.offset);
            for (size_t i = 0; i < CFI_COLUMNS; i++) {
                const struct cfi_rule *rule = &cfi.rules.columns[i];
                if (rule->kind != RULE_UNSTATED)
                    printf("\t%zu,%u,%u,%" PRId64, i, rule->kind, rule->reg, rule->offset);
            }
            putchar('\n');
        }
}

static void print_usdt(struct elf_file *file)
{
    vec_each (site, elf_usdt_notes(file))
        printf("usdt\t" HEX "\t" HEX "\t%s\t%s\t%s\n", site->address, site->semaphore, site->provider, site->name,
               site->arguments);
}

static void print_definitions(struct elf_file *file)
{
    print_error(elf_require_dwarf(file));
    printf("dwarf\t%s\n", or_dash(elf_debug_path(file)));
    vec_each (range, elf_code_ranges(file)) {
        struct source_line where = elf_definition_at(file, range->start);
        if (where.file && range->symbols)
            printf("definition\t%s\t%s\t%u\n", range->symbols->name, where.file, where.line);
    }
}

static void print_lines(struct elf_file *file)
{
    vec_each (range, elf_code_ranges(file)) {
        struct source_line last = {0};
        for (uint64_t address = range->start; address < MIN(range->end, range->start + 256); address++) {
            struct source_line where = elf_line_at(file, address);
            if (where.file && (where.file != last.file || where.line != last.line))
                printf("line\t" HEX "\t%s\t%u\n", address, where.file, where.line);
            last = where;
        }
    }
}

static void print_type(const struct value_type *type)
{
    static const char *const kinds[] = {"void", "signed", "unsigned", "bool",      "char",      "float", "long-double",
                                        "enum", "string", "pointer",  "reference", "aggregate", "other"};
    printf("\t%s\t%s %" PRIu64 "/%" PRIu64 "%s%s%s%s", type->name, kinds[type->kind], type->size, type->alignment,
           type->complete ? "" : " incomplete", type->by_reference ? " by-reference" : "",
           type->misaligned ? " misaligned" : "", type->is_complex ? " complex" : "");
    for (size_t i = 0; i < type->scalar_count; i++) {
        const struct scalar *scalar = &type->scalars[i];
        if ((uint64_t)scalar->offset + scalar->size > type->size)
            abort();
        if (type->kind >= TYPE_AGGREGATE && !type->by_reference)
            printf(" %c%u@%u", "iflv"[scalar->class], scalar -> size, scalar -> offset);
    }
    for (size_t i = 0; i < type->enumerator_count; i++)
        printf(" %s=%" PRIx64, type->enumerators[i].name, type->enumerators[i].value);
}

static void print_signatures(struct elf_file *file)
{
    static const char *const places[] = {"unstated", "register", "stack", "constant", "address", "gone"};
    vec_each (range, elf_code_ranges(file)) {
        const struct signature *signature = range->symbols ? elf_signature_at(file, range->start) : NULL;
        if (!signature)
            continue;
        printf("function\t%s", range->symbols->name);
        print_type(&signature->result);
        printf("\t%s%s\n", signature->follows_abi ? "abi" : "private", signature->variadic ? ",variadic" : "");
        for (size_t i = 0; i < signature->parameter_count; i++) {
            const struct parameter *parameter = &signature->parameters[i];
            printf("parameter\t%s\t%s", range->symbols->name, or_dash(parameter->name));
            print_type(&parameter->type);
            printf("\t%s %" PRId64 "\n", places[parameter->place.kind], (int64_t)parameter->place.value);
        }
    }
}

static void print_file(const char *wanted, const char *root, const char *path)
{
    static const struct {
        const char *name;
        void (*print)(struct elf_file *);
    } topics[] = {
        {"facts", print_facts},
        {"areas", print_areas},
        {"symbols", print_symbols},
        {"relocations", print_relocations},
        {"ranges", print_ranges},
        {"fdes", print_fdes},
        {"rows", print_rows},
        {"usdt", print_usdt},
        {"definitions", print_definitions},
        {"lines", print_lines},
        {"signatures", print_signatures},
    };
    AUTO_FREE char *whole = format_string("%s%s", root, path);
    struct elf_file *file = NULL;
    print_error(*root ? elf_open_fd(open(whole, O_RDONLY), path, root, &file) : elf_open(path, &file));
    if (!file)
        return;
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        if (equal(wanted, "all") || strstr(wanted, topics[i].name))
            topics[i].print(file);
    vec_each (sentence, elf_problems(file))
        printf("problem\t%s\n", *sentence);
    elf_close(file);
}

int main(int count, char **arguments)
{
    for (int i = 3; i < count; i++) {
        printf("file\t%s\n", arguments[i]);
        fflush(stdout);
        print_file(arguments[1], arguments[2], arguments[i]);
    }
    return count < 4;
}
