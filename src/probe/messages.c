/* The provider of --messages: the entries and exits of the functions that write to streams and descriptors.
 *
 * They are found by name in every file, so a static program is no different. agent/output.c says what the sites do. */
#include "abi/output.h"
#include "base/text.h"
#include "probe/provider.h"

/* Otherwise the subject is the argument with this index. */
enum {
    ON_STDOUT = -1,
    ON_STDERR = -2,
};

enum {
    LONGEST_CHAIN = 8,  /* of tail jumps */
    MUSL_WRITE_AT = 72, /* in a FILE */
};

/* Each name has a space on both sides. */
static const struct writers {
    enum output_role role;
    int subject;
    const char *names;
} writers[] = {
    {OUTPUT_FILE, ON_STDOUT, " printf vprintf __printf_chk __vprintf_chk puts putchar putchar_unlocked "},
    {OUTPUT_FILE, ON_STDERR, " warn warnx vwarn vwarnx psignal "},
    {OUTPUT_FILE, 0, " fprintf vfprintf __fprintf_chk __vfprintf_chk fflush fflush_unlocked __overflow "},
    {OUTPUT_FILE, 1, " fputs fputs_unlocked fputc fputc_unlocked putc putc_unlocked _IO_putc putw "},
    {OUTPUT_FILE, 3, " fwrite fwrite_unlocked "},
    {OUTPUT_PERROR, ON_STDERR, " perror "},
    {OUTPUT_FLUSH, 0, " _IO_do_write "},
    {OUTPUT_TRANSFER, 0, " __stdio_write "},
    {OUTPUT_LOCK, 0, " flockfile "},
    {OUTPUT_UNLOCK, 0, " funlockfile "},
    {OUTPUT_WRITE, 0, " write __write_nocancel "},
    {OUTPUT_WRITEV, 0, " writev "},
    {OUTPUT_FORMAT, 0, " dprintf vdprintf __dprintf_chk __vdprintf_chk "},
};
static const struct writers ostream_writers = {OUTPUT_OSTREAM, 0, NULL}, musl_writer = {OUTPUT_TRANSFER, 0, NULL};

/* The forms of operator<<, put(), write(), flush() and endl for std::ostream, and what their inline forms call. */
static bool writes_to_ostream(const char *name)
{
    static const char *const prefixes[] = {"_ZNSolsE",
                                           "_ZNSo9_M_insertI",
                                           "_ZNSo3putE",
                                           "_ZNSo5writeE",
                                           "_ZNSo5flushE",
                                           "_ZSt4endlIcSt11char_traitsIcEE",
                                           "_ZSt16__ostream_insertIcSt11char_traitsIcEE",
                                           "_ZStlsISt11char_traitsIcEERSt13basic_ostream",
                                           "_ZStlsIcSt11char_traitsIcEERSt13basic_ostream",
                                           "_ZStlsIcSt11char_traitsIcESaIcEERSt13basic_ostream"};
    /* Those that take a manipulator only jump to it, and a clone may take other arguments. */
    if (starts_with(name, "_ZNSolsEPF") || strchr(name, '.'))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return false;
}

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; length && (at = strstr(at, name)); at++)
        if (at > list && at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* A namesake outside the C library is either a wrapper, which would report everything twice, or something else. */
static const struct writers *writers_of(const struct symbol *symbol, bool in_libc)
{
    if (symbol->kind != SYMBOL_FUNCTION)
        return NULL;
    if (starts_with(symbol->name, "_Z"))
        return writes_to_ostream(symbol->name) ? &ostream_writers : NULL;
    for (size_t i = 0; in_libc && i < COUNT_OF(writers); i++)
        if (is_listed(writers[i].names, symbol->name) &&
            (!symbol->local || symbol->name[0] == '_' || writers[i].role >= OUTPUT_WRITE))
            return &writers[i];
    return NULL;
}

static bool holds_libc(struct probe_file *file)
{
    const char *soname = elf_facts(file->elf)->soname;
    return elf_find_symbol(file->elf, "__libc_start_main") || (soname && starts_with(soname, "libpthread.so"));
}

static const struct relocation *import_named(struct probe_file *file, const char *name)
{
    vec_each (relocation, elf_relocations(file->elf))
        if (relocation->linkage && relocation->name && equal(relocation->name, name))
            return relocation;
    return NULL;
}

static struct stream_way way_to_stream(struct probe_file *file, const char *name)
{
    const struct relocation *slot = import_named(file, name);
    const struct symbol *variable = elf_find_symbol(file->elf, name);
    return slot       ? (struct stream_way){slot->slot, 2}
           : variable ? (struct stream_way){variable->address, 1}
                      : (struct stream_way){0};
}

static bool refine_message(struct probe_set *set, const struct site_record *record, struct event *event,
                           struct event_detail *detail)
{
    (void)event;
    const uint64_t *words = record->words;
    if (record->count <= MESSAGE_BYTES || words[MESSAGE_SIZE] > (record->count - MESSAGE_BYTES) * sizeof *words)
        return false;
    detail->number = words[MESSAGE_DESCRIPTOR];
    detail->bytes = (const char *)(words + MESSAGE_BYTES);
    detail->size = words[MESSAGE_SIZE];
    if (set->request.sources)
        detail->caller = writer_line(set, record->modules, words[MESSAGE_CALLER]);
    return true;
}

static void output_refused(struct probe_set *set, const struct site_origin *origin, const struct site *site)
{
    (void)set;
    const struct symbol *symbol = origin->function->symbol_count ? origin->function->symbols : NULL;
    note("messages may be missing or misplaced: %s in %s cannot be probed: %s",
         function_name(origin->file, origin->function, symbol), origin->file->name, site->refusal);
}

static void add_output_site(struct probe_set *set, struct site_origin origin, struct site site, uint16_t detail,
                            struct operand subject)
{
    const struct operand operands[OUTPUT_OPERANDS] = {detail == OUTPUT_EXIT ? arch_result() : arch_return_address(),
                                                      subject, arch_argument(1), arch_argument(2)};
    site.call = (struct handler_call){.handler = HANDLER_OUTPUT,
                                      .detail = detail,
                                      .operand_count = detail == OUTPUT_EXIT ? 1 : OUTPUT_OPERANDS,
                                      .operands = operands};
    origin.refine = refine_message;
    add_site(set, site, (struct site_meaning){.function = NO_FUNCTION, .kind = EVENT_MESSAGE}, origin);
}

/* A jump to another file ends the call here. What it leads to is watched in its own right. */
static void add_exits(struct probe_set *set, struct probe_file *file, const struct function *function, unsigned depth)
{
    if (state_of(file, function)->ends_output)
        return;
    state_of(file, function)->ends_output = true;
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(file->flow, function, &outline);
    vec_each (leave, &outline.exits) {
        const struct function *callee =
            leave->kind == EXIT_TAIL && !leave->import ? flow_function_at(file->flow, leave->target) : NULL;
        if (callee && depth < LONGEST_CHAIN)
            add_exits(set, file, callee, depth + 1);
        else if (leave->kind != EXIT_DOUBTFUL)
            add_output_site(set, (struct site_origin){file, function, NULL, output_refused},
                            (struct site){.address = leave->address, .moment = leave->moment}, OUTPUT_EXIT,
                            arch_result());
    }
}

static void add_writer(struct probe_set *set, struct probe_file *file, uint64_t address, const struct writers *kind)
{
    const struct function *function = file_analyse(file) ? flow_function_at(file->flow, address) : NULL;
    if (!function || function->start != address || state_of(file, function)->writes_output)
        return;
    state_of(file, function)->writes_output = true;
    set->sees_output |= kind->role == OUTPUT_WRITE || kind->role == OUTPUT_WRITEV || kind->role == OUTPUT_TRANSFER;
    struct stream_way way = {0};
    if (kind->subject < 0)
        way = way_to_stream(file, kind->subject == ON_STDOUT ? "stdout" : "stderr");
    CLEANUP(outline_deinit) struct outline outline = {0};
    flow_outline(file->flow, function, &outline);
    add_output_site(
        set, (struct site_origin){file, function, NULL, output_refused},
        (struct site){outline.entry, AT_CALL, .loops = outline.loops.items, .loop_count = outline.loops.count},
        kind->role | way.pointers << OUTPUT_POINTERS_SHIFT,
        kind->subject < 0 ? (struct operand){OPERAND_ADDRESS, (int64_t)way.address} : arch_argument(kind->subject));
    if (kind->role != OUTPUT_LOCK && kind->role != OUTPUT_UNLOCK)
        add_exits(set, file, function, 0);
}

static uint64_t pointer_at(struct probe_file *file, uint64_t slot)
{
    const relocation_vec *relocations = elf_relocations(file->elf);
    size_t index = vec_lower_bound(relocations, slot, slot);
    return index < relocations->count && relocations->items[index].slot == slot ? relocations->items[index].target : 0;
}

/* A stripped musl has no name for the function that writes its streams, but `stderr` points to it. */
static void add_musl_writer(struct probe_set *set, struct probe_file *file)
{
    const struct symbol *variable = elf_find_symbol(file->elf, "stderr");
    uint64_t stream =
        variable && !elf_find_symbol(file->elf, "_IO_2_1_stderr_") ? pointer_at(file, variable->address) : 0;
    if (stream)
        add_writer(set, file, pointer_at(file, stream + MUSL_WRITE_AT), &musl_writer);
}

void add_message_sites(struct probe_set *set, struct probe_file *file)
{
    file->holds_libc = holds_libc(file);
    vec_each (symbol, elf_symbols(file->elf)) {
        const struct writers *kind = writers_of(symbol, file->holds_libc);
        if (kind)
            add_writer(set, file, symbol->address, kind);
    }
    if (file->holds_libc)
        add_musl_writer(set, file);
    /* The inline forms of putc_unlocked() call this when the buffer is full. */
    if (import_named(file, "__overflow") || (file->program && elf_find_symbol(file->elf, "__overflow")))
        file->inline_output = way_to_stream(file, "stdout");
}

void add_look_site(struct probe_set *set, struct probe_file *file, const struct function *function, struct site site)
{
    struct stream_way way = file->inline_output;
    if (way.address)
        add_output_site(set, (struct site_origin){.file = file, .function = function}, site,
                        OUTPUT_LOOK | way.pointers << OUTPUT_POINTERS_SHIFT,
                        (struct operand){OPERAND_ADDRESS, (int64_t)way.address});
}

void note_unseen_output(const struct probe_set *set)
{
    if (set->request.messages && !set->sees_output)
        note("--messages found nothing to watch: no file of the target has a symbol for the C library's write(). "
             "A static program needs its symbol table, or its debug file");
}
