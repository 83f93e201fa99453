/* The built-in handlers (see abi/agent.h). */
#include "agent/agent.h"

enum {
    MOST_WORDS = 64,   /* of a record with strings, which is put together on the stack */
    STRING_WORDS = 10, /* of one string */
    STRING_BITS = 16,
};

/* Adds a string of at most `room` words, after its heading, and returns how many words that took. */
static uint64_t capture_string(uint64_t *into, uint64_t address, uint64_t room)
{
    const char *bytes = (const char *)(into + 1);
    uint64_t got = address && room ? read_safely(into + 1, address, room * sizeof *into) : 0, length = 0;
    while (length < got && bytes[length])
        length++;
    into[0] = length | (room && !got ? STRING_UNREADABLE : length == got ? STRING_CUT : 0);
    return 1 + (length + sizeof *into - 1) / sizeof *into;
}

static __attribute__((noinline)) void record_with_strings(struct ring *ring, const struct hit *hit)
{
    uint64_t words[MOST_WORDS], count = 0;
    for (; count < hit->operand_count && count < MOST_OPERANDS; count++)
        words[count] = hit->operands[count];
    for (unsigned i = 0; i < hit->operand_count && i < STRING_BITS; i++) {
        uint64_t room = MOST_WORDS - count - (STRING_BITS - i); /* later strings still get their headings */
        if (hit->detail >> i & 1)
            count += capture_string(words + count, hit->operands[i], room < STRING_WORDS ? room : STRING_WORDS);
    }
    ring_write(ring, hit->site, hit->sp, words, count);
}

static void record(const struct hit *hit)
{
    bool homeless = false;
    struct ring *ring = own_ring(&homeless);
    if (homeless)
        __atomic_add_fetch(&header()->homeless, 1, __ATOMIC_RELAXED);
    else if (ring && hit->detail)
        record_with_strings(ring, hit);
    else if (ring)
        ring_write(ring, hit->site, hit->sp, hit->operands, hit->operand_count);
}

void ask_for_help(enum help_request request, uint64_t value)
{
    bool missed = false;
    struct ring *ring = own_ring(&missed);
    if (ring) {
        uint64_t since = record_time();
        STORE(ring->help_value, value);
        STORE(ring->help, request);
        STORE(header()->help_asked, 1);
        struct patience patience = {0};
        while (LOAD(ring->help) && wait_for_sonde(&patience, &ring->help, request))
            STORE(header()->help_asked, 1); /* in case noise has cleared it */
        missed = EXCHANGE(ring->help, HELP_NONE) != HELP_NONE;
        if (request == HELP_LOADER)
            ring_report_stall(ring, since);
    }
    if (missed)
        __atomic_add_fetch(&header()->help_missed, 1, __ATOMIC_SEQ_CST);
}

void agent_hit(uint32_t site, uint32_t handler, const uint64_t *operands, uint64_t sp)
{
    if (!gate_is_open())
        return;
    struct hit hit = {
        .site = site, .detail = handler >> 16, .operand_count = handler >> 8, .operands = operands, .sp = sp};
    switch ((enum agent_handler)(handler & 0xff)) {
    case HANDLER_MARK:
    case HANDLER_VALUES:
        record(&hit);
        break;
    case HANDLER_SYSCALL:
        before_syscall(operands[0], operands + 1);
        break;
    case HANDLER_OUTPUT:
        watch_output(&hit);
        break;
    case HANDLER_HELP:
        ask_for_help(hit.detail, hit.operand_count ? operands[0] : 0);
        break;
    }
}
