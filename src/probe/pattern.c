#include "probe/pattern.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"
#include "symbols/demangle.h"

/* The first colon that is not half of a "::", nor inside C++'s "[abi:tag]". */
static const char *find_separator(const char *text)
{
    for (const char *at = text; *at && !strchr("(<", *at) && !starts_with(at, "[abi:"); at++) {
        if (at[0] == ':' && at[1] == ':')
            at++;
        else if (at[0] == ':')
            return at;
    }
    return NULL;
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* A name's identifiers appear in its mangled form as they are, except for operators and some of the standard
 * library's. This takes the last one before any template arguments or parameters. */
static const char *find_clue(const char *name, struct arena *arena)
{
    size_t end = strcspn(name, "(<[@."), start;
    while (end && !is_word_character(name[end - 1]))
        end--;
    for (start = end; start && is_word_character(name[start - 1]);)
        start--;
    bool unsure = strstr(name, "operator") || strstr(name, "std") || strchr(name, ' ') || strpbrk(name, "*?");
    return unsure ? "" : arena_copy(arena, name + start, end - start);
}

static bool parse_address(struct pattern *pattern, const char *text, struct arena *arena)
{
    const char *plus = strrchr(text, '+');
    char *end;
    if (!plus || plus == text || !starts_with(plus, "+0x") || !isxdigit((unsigned char)plus[3]))
        return false;
    pattern->address = strtoull(plus + 1, &end, 16);
    if (*end)
        return false;
    pattern->module = arena_copy(arena, text, plus - text);
    return true;
}

static bool parse_position(struct pattern *pattern, const char *text, struct arena *arena)
{
    const char *colon = strrchr(text, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (!digits || digits > 9 || colon[1 + digits] || colon == text)
        return false;
    const char *separator = memchr(text, ':', colon - text), *file = separator ? separator + 1 : text;
    pattern->module = separator ? arena_copy(arena, text, separator - text) : NULL;
    pattern->file = arena_copy(arena, file, colon - file);
    pattern->line = strtoul(colon + 1, NULL, 10);
    return true;
}

/* Brackets and stars are also part of C++ names: of operators, tags, and the types of parameters and arguments. */
static bool is_glob(const char *name)
{
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        bool of_type = depth > 0 && at[-(at > name)] != '(' && *at != '?';
        bool of_name = starts_with(at, "[]") || starts_with(at, "[abi:");
        if (strchr("*?[", *at) && !of_type && !of_name)
            return true;
    }
    return false;
}

struct error *pattern_parse(struct pattern *pattern, const char *text, struct arena *arena)
{
    const char *separator = find_separator(text), *name = separator ? separator + 1 : text;
    *pattern = (struct pattern){.text = text};
    if (!*name || separator == text)
        return error_remedy(error_new("'%s' names no function", text),
                            "write NAME, MODULE:NAME, or a glob such as 'libc:*'");
    if (parse_address(pattern, name, arena) || parse_position(pattern, text, arena))
        return NULL;
    pattern->module = separator ? arena_copy(arena, text, separator - text) : NULL;
    pattern->name = name;
    pattern->glob = is_glob(name);
    pattern->clue = pattern->glob ? "" : find_clue(name, arena);
    return NULL;
}

static bool is_version_character(char character)
{
    return isdigit((unsigned char)character) || character == '.' || character == '-';
}

/* Tries the name, and each of its beginnings that leaves off only a version and ".so". */
static bool matches_stem(const char *wanted, const char *file_name)
{
    AUTO_FREE char *stem = duplicate(file_name);
    for (size_t length = strlen(stem); length; stem[length] = '\0') {
        bool in_number = isdigit((unsigned char)stem[length - 1]) && isdigit((unsigned char)file_name[length]);
        if (!in_number && (equal(wanted, stem) || fnmatch(wanted, stem, 0) == 0))
            return true;
        if (ends_with(stem, ".so"))
            length -= strlen(".so");
        else if (is_version_character(stem[length - 1]))
            length--;
        else if (strchr(stem, '.')) /* a tag, as in _json.cpython-311-x86_64-linux-gnu.so */
            length = strrchr(stem, '.') - stem;
        else
            break;
    }
    return false;
}

static bool matches_file_name(const char *wanted, const char *name)
{
    return matches_stem(wanted, name) || (starts_with(name, "lib") && matches_stem(wanted, name + strlen("lib")));
}

bool pattern_covers_module(const struct pattern *pattern, const char *path, const char *soname, bool program)
{
    const char *wanted = pattern->module;
    if (!wanted)
        return program || !pattern->glob;
    if (strchr(wanted, '/')) {
        AUTO_FREE char *real = realpath(wanted, NULL);
        return fnmatch(wanted, path, 0) == 0 || (real && equal(real, path));
    }
    /* musl's C library is its loader, under the loader's name. */
    bool musl = starts_with(path_name(path), "ld-musl-") && matches_file_name(wanted, "libc.so");
    return musl || matches_file_name(wanted, path_name(path)) || (soname && matches_file_name(wanted, soname));
}

static bool matches_text(const struct pattern *pattern, const char *text)
{
    return equal(pattern->name, text) || (pattern->glob && fnmatch(pattern->name, text, 0) == 0);
}

/* Leaves out template arguments and ABI tags, so that "ns::f" matches "ns::f<int>" and "ns::f[abi:cxx11]". */
static const char *without_decoration(struct arena *arena, const char *name)
{
    char *plain = arena_copy(arena, name, strlen(name)), *to = plain;
    const char *operator_name = strstr(name, "operator");
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool literal = operator_name && at >= operator_name && !depth;
        depth += (*at == '<' && !literal) || starts_with(at, "[abi:");
        if (!depth)
            *to++ = *at;
        depth -= depth && (*at == '>' || *at == ']');
    }
    *to = '\0';
    return plain;
}

static bool matches_demangled(const struct pattern *pattern, const char *name, struct arena *arena)
{
    if (matches_text(pattern, name))
        return true;
    const char *brief = demangle(arena, name, DEMANGLE_SHORT);
    return brief != name && (matches_text(pattern, brief) || matches_text(pattern, without_decoration(arena, brief)) ||
                             matches_text(pattern, demangle(arena, name, DEMANGLE_FULL)));
}

bool pattern_matches_name(const struct pattern *pattern, const char *name, const char *old_version)
{
    if (!pattern->name || !strstr(name, pattern->clue))
        return false;
    if (matches_text(pattern, name))
        return true;
    const char *suffix = clone_suffix(name);
    if (name[0] != '_' && !suffix && !old_version)
        return false;
    CLEANUP(arena_deinit) struct arena arena = {0};
    return matches_demangled(pattern, name, &arena) ||
           (suffix && !is_cold_name(name) &&
            matches_demangled(pattern, arena_copy(&arena, name, suffix - name), &arena)) ||
           (old_version && matches_text(pattern, arena_format(&arena, "%s@%s", name, old_version)));
}

bool pattern_matches_file(const struct pattern *pattern, const char *path)
{
    const char *wanted = pattern->file + (starts_with(pattern->file, "./") ? 2 : 0);
    size_t extra = strlen(path) - MIN(strlen(path), strlen(wanted));
    return ends_with(path, wanted) && (!extra || path[extra - 1] == '/');
}
