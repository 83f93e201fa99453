/* arch_decode() answers from remembered shapes. Whatever it has seen before, it must agree with Zydis. */
#include <Zydis/Zydis.h>

#include "arch/arch.h"
#include "support/unit.h"
#include "symbols/elf.h"

static void check_at(const ZydisDecoder *decoder, const uint8_t *bytes, size_t available, uint64_t address)
{
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction ours;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(decoder, bytes, available, &info, operands)))
        return; /* the full decoder refuses some that the minimal one takes */
    assert_true(arch_decode(bytes, available, address, &ours));
    assert_int_equal(ours.length, info.length);
    assert_false(arch_decode(bytes, info.length - 1, address, &(struct instruction){0}));
    uint64_t target = 0, reference = 0;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + info.operand_count_visible; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            target = address + info.length + operand->imm.value.s;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP))
            reference = address + info.length + operand->mem.disp.value;
    }
    assert_int_equal(ours.target, target);
    if (reference)
        assert_int_equal(ours.reference, reference);
}

/* Starting at every third byte gives real instructions and odd ones alike. */
TEST(agrees_with_zydis_all_over_libc)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct elf_file *file;
    assert_null(elf_open("/lib/x86_64-linux-gnu/libc.so.6", &file));
    size_t checked = 0, available;
    vec_each (area, elf_code_areas(file)) {
        const uint8_t *bytes = elf_bytes(file, area->start, &available);
        for (size_t at = 0; at < area->end - area->start; at += 3, checked++)
            check_at(&decoder, bytes + at, available - at, area->start + at);
    }
    assert_true(checked > 100000);
    elf_close(file);
}

RUN_TESTS(cmocka_unit_test(agrees_with_zydis_all_over_libc))
