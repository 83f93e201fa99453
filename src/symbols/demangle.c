/* libiberty does the work. A short name can stand for an exponentially long one, so the output is bounded. */
#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"

enum {
    LONGEST_MANGLED = 4096,
    LONGEST_DEMANGLED = 16 << 10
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

/* Rust goes first, because its older names are valid C++ too. */
static bool run_demanglers(const char *name, enum demangle_detail detail, struct output *output)
{
    if (setjmp(output->too_long))
        return false;
    output->count = 0;
    if (rust_demangle_callback(name, 0, collect, output))
        return true;
    output->count = 0;
    return cplus_demangle_v3_callback(name, detail == DEMANGLE_FULL ? DMGL_PARAMS | DMGL_ANSI : 0, collect, output);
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
    char *result = arena_allocate(arena, output.count + strlen(suffix) + 1);
    memcpy(mempcpy(result, output.bytes, output.count), suffix, strlen(suffix));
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
