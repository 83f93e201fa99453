/* For --args: what a function's probes must capture, and how it is to be read.
 *
 * A value is captured only where it is sure to be. A parameter is where the calling convention puts it, if the function
 * follows that, and else where DWARF says. Every return captures all the registers that may hold a result, since it
 * may also be the return of any function that jumped here. */
#include "arch/convention.h"
#include "base/text.h"
#include "probe/provider.h"
#include "symbols/demangle.h"
#include "symbols/source.h"

enum {
    WORD = sizeof(uint64_t),
    STRING_OPERANDS = 16,  /* the bits of a handler's detail */
    FARTHEST_SLOT = 16384, /* false DWARF must not make a probe read far beyond the stack */
};

static enum value_kind kind_of(const struct value_type *type)
{
    static const enum value_kind kinds[] = {
        [TYPE_VOID] = VALUE_NONE,       [TYPE_SIGNED] = VALUE_SIGNED,       [TYPE_UNSIGNED] = VALUE_UNSIGNED,
        [TYPE_BOOL] = VALUE_BOOL,       [TYPE_CHAR] = VALUE_CHAR,           [TYPE_FLOAT] = VALUE_FLOAT,
        [TYPE_ENUM] = VALUE_UNSIGNED,   [TYPE_LONG_DOUBLE] = VALUE_ELIDED,  [TYPE_STRING] = VALUE_STRING,
        [TYPE_POINTER] = VALUE_POINTER, [TYPE_REFERENCE] = VALUE_REFERENCE, [TYPE_AGGREGATE] = VALUE_ELIDED,
        [TYPE_OTHER] = VALUE_ELIDED};
    bool integer = type->kind == TYPE_SIGNED || type->kind == TYPE_UNSIGNED;
    if (type->size > (integer ? 2 * (uint64_t)WORD : WORD) || (type->kind == TYPE_FLOAT && type->size < sizeof(float)))
        return VALUE_ELIDED;
    return type->kind == TYPE_ENUM && type->is_signed ? VALUE_SIGNED : kinds[type->kind];
}

/* Many functions share an enumeration, which may be long. */
static const struct value_name *names_of(struct probe_set *set, const struct value_type *type)
{
    struct value_name *names = map_pointer(&set->enumerations, (uintptr_t)type->enumerators);
    if (names || !type->enumerator_count)
        return names;
    names = arena_allocate(&set->catalog->arena, type->enumerator_count * sizeof *names);
    for (size_t i = 0; i < type->enumerator_count; i++)
        names[i] =
            (struct value_name){catalog_keep(set->catalog, type->enumerators[i].name), type->enumerators[i].value};
    map_set_pointer(&set->enumerations, (uintptr_t)type->enumerators, names);
    return names;
}

static struct value_format format_of(struct probe_set *set, const char *name, const struct value_type *type)
{
    enum value_kind kind = kind_of(type);
    return (struct value_format){.name = catalog_keep(set->catalog, name),
                                 .type = catalog_keep(set->catalog, type->name),
                                 .kind = kind,
                                 .size = kind == VALUE_ELIDED ? 0 : type->size,
                                 .names = names_of(set, type),
                                 .name_count = type->enumerator_count};
}

static struct value_words stated_place(const struct parameter *parameter)
{
    struct value_place place = parameter->place;
    bool one_word = parameter->type.size <= WORD;
    if (place.kind == PLACE_STACK)
        return (struct value_words){{arch_stack_slot(place.value), arch_stack_slot(place.value + WORD)}, 2 - one_word};
    if (place.kind == PLACE_REGISTER && one_word && arch_can_read_register(place.value))
        return (struct value_words){{{OPERAND_REGISTER, (int64_t)place.value}}, 1};
    if ((place.kind == PLACE_CONSTANT || place.kind == PLACE_ADDRESS) && one_word)
        return (struct value_words){
            {{place.kind == PLACE_CONSTANT ? OPERAND_CONSTANT : OPERAND_ADDRESS, (int64_t)place.value}}, 1};
    return (struct value_words){0};
}

/* gcc leaves no mark on a function with another convention, such as ms_abi. */
static bool contradicts(const struct parameter *parameter, const struct value_words *place)
{
    struct value_words stated = stated_place(parameter);
    bool located = parameter->place.kind == PLACE_REGISTER || parameter->place.kind == PLACE_STACK;
    return located && stated.count && place->count && kind_of(&parameter->type) != VALUE_ELIDED &&
           (stated.words[0].kind != place->words[0].kind || stated.words[0].value != place->words[0].value);
}

static void place_parameters(const struct signature *signature, struct value_words *places)
{
    if (signature->follows_abi)
        arch_place_parameters(signature, places);
    bool doubtful = false;
    for (size_t i = 0; i < signature->parameter_count; i++)
        doubtful |= contradicts(&signature->parameters[i], &places[i]);
    for (size_t i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        if (doubtful || (signature->may_skip_unused && parameter->place.kind == PLACE_OPTIMISED_OUT))
            places[i] = (struct value_words){0};
        else if (!places[i].count)
            places[i] = stated_place(parameter);
    }
}

static void capture(struct value_format *format, const struct value_words *place, struct operands *operands)
{
    unsigned count = format->size > WORD ? 2 : 1;
    if (format->kind == VALUE_ELIDED)
        return;
    if (place->count < count) {
        format->kind = VALUE_MISSING;
        return;
    }
    if (operands->count + count > MOST_OPERANDS ||
        (place->words[0].kind == OPERAND_STACK && place->words[0].value > FARTHEST_SLOT)) {
        format->kind = VALUE_ELIDED;
        return;
    }
    format->word = operands->count;
    if (format->kind == VALUE_STRING && format->word < STRING_OPERANDS)
        operands->strings |= 1U << format->word;
    for (unsigned i = 0; i < count; i++)
        operands->items[operands->count++] = place->words[i];
}

static void describe_parameters(struct probe_set *set, const struct signature *signature, struct call_format *call,
                                struct operands *operands)
{
    AUTO_FREE struct value_words *places = NEW_ARRAY(struct value_words, signature->parameter_count + 1);
    struct value_format *formats = arena_allocate(&set->catalog->arena, signature->parameter_count * sizeof *formats);
    place_parameters(signature, places);
    for (size_t i = 0; i < signature->parameter_count; i++) {
        formats[i] = format_of(set, signature->parameters[i].name, &signature->parameters[i].type);
        capture(&formats[i], &places[i], operands);
    }
    call->parameters = formats;
    call->parameter_count = signature->parameter_count;
    call->variadic = signature->variadic;
    call->at_entry = (struct value_layout){operands->count, operands->strings};
}

static void describe_result(struct probe_set *set, struct probe_file *file, const struct function *function,
                            const struct signature *signature, struct call_format *call)
{
    struct value_format *result = &call->result;
    *result = format_of(set, NULL, &signature->result);
    int index = arch_result_index(&signature->result);
    if (result->kind == VALUE_NONE || result->kind == VALUE_ELIDED)
        return;
    if (index < 0 || !result_is_real(file, function, index)) {
        result->kind = VALUE_MISSING;
        return;
    }
    result->word = index;
    call->at_return = (struct value_layout){RESULT_WORDS, result->kind == VALUE_STRING};
    state_of(file, function)->returns_string = result->kind == VALUE_STRING;
}

static void note_missing_types(struct probe_file *file)
{
    if (file->types_checked)
        return;
    file->types_checked = true;
    struct error *error = elf_require_dwarf(file->elf);
    if (error)
        error_report(error_prefix(error, "--args shows no values for %s", file->name));
}

/* A C++ name loses its list of types, which the arguments replace. */
static const char *bare_name(struct probe_file *file, const struct function *function, const char *shown)
{
    for (size_t i = 0; strchr(shown, '(') && i < function->symbol_count; i++)
        if (equal(shown, demangle(&file->arena, function->symbols[i].name, DEMANGLE_FULL)))
            return demangle(&file->arena, function->symbols[i].name, DEMANGLE_SHORT);
    return shown;
}

void plan_arguments(struct probe_set *set, struct probe_file *file, const struct function *function,
                    struct operands *operands)
{
    struct traced_function *entry = &set->catalog->functions.items[state_of(file, function)->id];
    note_missing_types(file);
    /* The variants of an IFUNC share an entry in the catalog, and need not agree on where anything is. */
    const struct signature *signature = entry->has_variants ? NULL : elf_signature_at(file->elf, function->start);
    if (!signature)
        return;
    struct call_format *call = arena_allocate(&set->catalog->arena, sizeof *call);
    call->name = catalog_keep(set->catalog, bare_name(file, function, entry->name));
    describe_parameters(set, signature, call, operands);
    describe_result(set, file, function, signature, call);
    entry->format = call;
}

struct operands result_operands(const struct function_state *state)
{
    struct operands operands = {.strings = state->returns_string};
    for (; operands.count < RESULT_WORDS; operands.count++)
        operands.items[operands.count] = arch_result_word(operands.count);
    return operands;
}
