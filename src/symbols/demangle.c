/* libiberty does the work. A short name can stand for an exponentially long one, so the output is bounded. */
#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"

enum {
    LONGEST_MANGLED = 4096,
    LONGEST_DEMANGLED = 16 << 10,
    MOST_NODES = 16 << 10
};

struct output {
    char bytes[LONGEST_DEMANGLED];
    size_t count;
    jmp_buf too_long;
};

/* The demanglers offer no other way to be stopped. Their callback forms keep their state on the stack. */
static void collect(const char *bytes, size_t size, void *context)
{
    struct output *output = context;
    if (size > sizeof output->bytes - output->count)
        longjmp(output->too_long, 1);
    memcpy(output->bytes + output->count, bytes, size);
    output->count += size;
}

/* The nodes below one in libiberty's tree. Most kinds have two, either of which may be NULL. */
static void find_children(const struct demangle_component *node, const struct demangle_component **below)
{
    switch (node->type) {
    case DEMANGLE_COMPONENT_NAME:
    case DEMANGLE_COMPONENT_OPERATOR:
    case DEMANGLE_COMPONENT_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
    case DEMANGLE_COMPONENT_FIXED_TYPE:
    case DEMANGLE_COMPONENT_SUB_STD:
    case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
    case DEMANGLE_COMPONENT_FUNCTION_PARAM:
    case DEMANGLE_COMPONENT_CHARACTER:
    case DEMANGLE_COMPONENT_NUMBER:
    case DEMANGLE_COMPONENT_UNNAMED_TYPE:
    case DEMANGLE_COMPONENT_CTOR:
    case DEMANGLE_COMPONENT_DTOR:
    case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
        break;
    case DEMANGLE_COMPONENT_LAMBDA:
    case DEMANGLE_COMPONENT_DEFAULT_ARG:
        below[0] = node->u.s_unary_num.sub;
        break;
    default:
        below[0] = node->u.s_binary.left;
        below[1] = node->u.s_binary.right;
    }
}

static bool fits(const struct demangle_component *node, size_t *budget)
{
    if (!node)
        return true;
    const struct demangle_component *below[2] = {0};
    find_children(node, below);
    return --*budget && fits(below[0], budget) && fits(below[1], budget);
}

/* Before it prints a pack expansion or a sizeof..., libiberty searches all of it, and gives no output meanwhile. */
static bool searches_end_soon(const char *name, int options)
{
    if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ"))
        return true;
    AUTO_FREE void *memory = NULL;
    size_t budget = MOST_NODES;
    const struct demangle_component *tree = cplus_demangle_v3_components(name, options, &memory);
    return tree && fits(tree, &budget);
}

/* Rust goes first, because its older names are valid C++ too. */
static bool run_demanglers(const char *name, enum demangle_detail detail, struct output *output)
{
    if (setjmp(output->too_long))
        return false;
    output->count = 0;
    if (rust_demangle_callback(name, 0, collect, output))
        return true;
    output->count = 0;
    int options = detail == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_ANSI : 0;
    return searches_end_soon(name, options) && cplus_demangle_v3_callback(name, options, collect, output);
}

static bool is_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R");
}

const char *demangle(struct arena *arena, const char *name, enum demangle_detail detail)
{
    if (!is_mangled(name) || strnlen(name, LONGEST_MANGLED) == LONGEST_MANGLED)
        return name;
    const char *suffix = clone_suffix(name) ?: name + strlen(name);
    char stem[LONGEST_MANGLED];
    *(char *)mempcpy(stem, name, suffix - name) = '\0';
    struct output output;
    if (!run_demanglers(stem, detail, &output) || !output.count)
        return name;
    size_t suffix_size = strlen(suffix) + 1;
    char *result = arena_allocate(arena, output.count + suffix_size);
    memcpy(mempcpy(result, output.bytes, output.count), suffix, suffix_size);
    return result;
}

static bool is_suffix_word(const char *word, size_t length)
{
    static const char *const words[] = {"cold",     "isra",   "part",       "constprop",   "llvm",
                                        "lto_priv", "clone",  "localalias", "specialized", "argprom",
                                        "argelim",  "__uniq", "__part",     "_omp_fn"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == length && memcmp(words[i], word, length) == 0)
            return true;
    return length && strspn(word, "0123456789") == length;
}

const char *clone_suffix(const char *name)
{
    const char *first_dot = strchr(name, '.');
    if (!first_dot || (is_mangled(name) && !strstr(name, "17h")))
        return first_dot;
    /* Go's names and Rust's older ones have dots of their own, so only known words count, from the end. */
    const char *suffix = NULL, *end = name + strlen(name);
    for (const char *dot; (dot = memrchr(name, '.', end - name)) && dot != name; end = dot) {
        if (!is_suffix_word(dot + 1, end - dot - 1))
            break;
        suffix = dot;
    }
    return suffix;
}

bool is_cold_name(const char *name)
{
    const char *suffix = clone_suffix(name);
    return suffix && (ends_with(suffix, ".cold") || strstr(suffix, ".cold."));
}
