/* Runs an FDE's call-frame instructions, and yields its table a row at a time. Registers go by their DWARF numbers. */
#pragma once

#include "symbols/eh_frame.h"

enum {
    CFI_COLUMNS = 32, /* rules for higher registers, which no unwinder needs, are dropped */
    CFI_REMEMBERED = 16,
};

enum rule_kind {
    RULE_UNSTATED, /* the ABI decides: a callee-saved register still has its value */
    RULE_UNDEFINED,
    RULE_SAME,
    RULE_AT_OFFSET,     /* saved at the CFA plus `offset` */
    RULE_IS_OFFSET,     /* equal to the CFA plus `offset` */
    RULE_REGISTER,      /* equal to register `reg` plus `offset`, which is 0 except in the CFA's own rule */
    RULE_AT_EXPRESSION, /* saved at the address that `expression` computes */
    RULE_IS_EXPRESSION,
};

struct cfi_rule {
    enum rule_kind kind;
    uint32_t reg;
    int64_t offset;
    struct bytes expression;
};

struct cfi_rules {
    struct cfi_rule cfa; /* RULE_REGISTER, RULE_IS_EXPRESSION or RULE_UNSTATED */
    struct cfi_rule columns[CFI_COLUMNS];
};

/* Large, and needs neither clearing nor freeing. */
struct cfi {
    uint64_t start, end; /* of the current row */
    struct cfi_rules rules;
    struct cie cie; /* its `return_column` is untrusted */
    bool damaged;

    struct cursor instructions;
    uint64_t limit;
    struct cfi_rules initial, remembered[CFI_REMEMBERED];
    unsigned depth;
};

void cfi_start(struct cfi *cfi, const struct eh_frame *frame, const struct fde *fde);
/* Moves to the next row. Rows are not empty, and tile the FDE. False after the last one, or at damage. */
bool cfi_next_row(struct cfi *cfi);
