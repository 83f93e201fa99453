/* A function's parameters and result, from DWARF, reduced to what it takes to fetch and print them.
 *
 * Nothing here knows a calling convention. Where a parameter's place is not stated and `follows_abi` holds, the
 * architecture's rules give it, from the types. All of it belongs to the file. */
#pragma once

#include "symbols/elf.h"

enum type_kind {
    TYPE_VOID,
    TYPE_SIGNED,
    TYPE_UNSIGNED,
    TYPE_BOOL,
    TYPE_CHAR,        /* plain char; the signed and unsigned ones are numbers */
    TYPE_FLOAT,       /* IEEE binary, of 2, 4, 8 or 16 bytes */
    TYPE_LONG_DOUBLE, /* in the architecture's own format */
    TYPE_ENUM,
    TYPE_STRING, /* a pointer to plain char */
    TYPE_POINTER,
    TYPE_REFERENCE,
    TYPE_AGGREGATE, /* a structure, class, union or array, or a complex number */
    TYPE_OTHER,     /* a vector, a pointer to a member, or something unknown */
};

enum scalar_class {
    SCALAR_INTEGER,
    SCALAR_FLOAT,
    SCALAR_LONG_DOUBLE,
    SCALAR_VECTOR
};

/* A piece of a value. Those of a union overlap. A bit field is given as single bytes. */
struct scalar {
    uint32_t offset, size;
    enum scalar_class class;
};

struct enumerator {
    const char *name;
    uint64_t value; /* cut to the type's size, so not sign-extended */
};

/* No convention passes a larger value in registers. */
enum {
    LARGEST_FLATTENED = 64
};

struct value_type {
    enum type_kind kind;
    const char *name; /* as the source has it, such as "const char *" or "size_t", without namespaces */
    uint64_t size, alignment;
    /* DWARF tells all that a calling convention asks about. If not, as for a class that is only declared, the places of
     * this parameter and of later ones (of all, for a result) cannot be worked out. */
    bool complete;
    bool by_reference; /* C++ passes and returns it through a hidden pointer. Then it is also `complete` */
    bool misaligned;   /* packed, with a member off its natural boundary */
    bool is_complex;   /* a complex number: two scalars */
    bool is_signed;    /* for integers, characters and enumerations */

    /* For any kind of at most LARGEST_FLATTENED bytes: what it is made of, with each inside `size`. */
    const struct scalar *scalars;
    size_t scalar_count;
    const struct enumerator *enumerators;
    size_t enumerator_count;
};

enum value_place_kind {
    PLACE_UNSTATED, /* DWARF says nothing, or something that holds only after the prologue or is not one of these */
    PLACE_REGISTER, /* `value` is its DWARF number */
    PLACE_STACK,    /* at the CFA plus `value` */
    PLACE_CONSTANT, /* `value` holds its bits, of which the type's size counts */
    PLACE_ADDRESS,  /* a constant too: `value` is an address in the file, to which the load bias must be added */
    PLACE_OPTIMISED_OUT, /* the function has no use for it. If it follows the ABI, callers may pass it all the same */
};

/* Where a parameter is before the function's first instruction runs. Always unstated for a type `by_reference`. */
struct value_place {
    enum value_place_kind kind;
    uint64_t value;
};

struct parameter {
    const char *name; /* or NULL */
    struct value_type type;
    struct value_place place;
    bool artificial; /* not in the source, like `this` */
};

struct signature {
    struct value_type result;
    const struct parameter *parameters; /* in the source's order */
    size_t parameter_count;
    bool variadic;
    /* It is C or C++, and nothing suggests that the compiler changed how it is called. Otherwise only the stated places
     * hold, and where the result goes is unknown. */
    bool follows_abi;
    bool may_drop_result; /* even so, the compiler may have left the result out if no caller needs it */
    bool may_skip_unused; /* and callers may pass anything for a parameter that is optimised out */
};

/* That of the function whose entry is `address`. NULL if DWARF does not describe its parameters. */
const struct signature *elf_signature_at(struct elf_file *file, uint64_t address);
