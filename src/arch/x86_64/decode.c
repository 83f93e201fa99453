/* Whole modules go through arch_decode(), so it asks Zydis only for an instruction's raw fields. */
#include "arch/x86_64/decode.h"

enum {
    RSP_NUMBER = 4
};

static const ZydisDecoder *decoder(bool minimal)
{
    static ZydisDecoder decoders[2];
    static bool ready;
    if (!ready) {
        for (size_t i = 0; i < COUNT_OF(decoders); i++)
            ZydisDecoderInit(&decoders[i], ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoders[true], ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        ready = true;
    }
    return &decoders[minimal];
}

static bool decode_raw(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *info)
{
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder(true), NULL, bytes, available, info));
}

void decode_detail(const struct instruction *instruction, struct detail *detail)
{
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(decoder(false), instruction->bytes, instruction->length, &detail->info,
                                             detail->operands)))
        *detail = (struct detail){0};
}

static bool addresses_from_pc(const ZydisDecodedInstruction *info)
{
    return (info->attributes & ZYDIS_ATTRIB_HAS_MODRM) && info->raw.modrm.mod == 0 && info->raw.modrm.rm == 5 &&
           info->raw.disp.size == 32;
}

unsigned pc_displacement_offset(const struct instruction *instruction)
{
    ZydisDecodedInstruction info;
    return decode_raw(instruction->bytes, instruction->length, &info) && addresses_from_pc(&info) ? info.raw.disp.offset
                                                                                                  : 0;
}

static bool has_prefix(const ZydisDecodedInstruction *info, uint8_t prefix)
{
    for (unsigned i = 0; i < info->raw.prefix_count; i++)
        if (info->raw.prefixes[i].value == prefix)
            return true;
    return false;
}

/* Far transfers stay where they are, and so do 16-bit ones, on which processors disagree. */
static bool is_plain_transfer(const ZydisDecodedInstruction *info)
{
    bool far = info->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
               (info->opcode == 0xca || info->opcode == 0xcb || (info->opcode == 0xff && info->raw.modrm.reg % 2));
    return !far && (!has_prefix(info, 0x66) || info->raw.rex.W);
}

/* A moved call pushes before it reads its operand, so that must not be the stack pointer or lie below it. */
static bool call_can_move(const ZydisDecodedInstruction *info)
{
    bool direct_rsp = info->raw.modrm.mod == 3 && info->raw.modrm.rm == RSP_NUMBER && !info->raw.rex.B;
    bool from_rsp = (info->attributes & ZYDIS_ATTRIB_HAS_SIB) && info->raw.sib.base == RSP_NUMBER && !info->raw.rex.B;
    return !direct_rsp && !(from_rsp && (info->raw.disp.value < 0 || info->raw.disp.value > INT32_MAX / 2));
}

static bool loads_stack_pointer(const ZydisDecodedInstruction *info)
{
    if (info->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT || !info->raw.rex.W)
        return false;
    if (info->opcode == 0x8b)
        return info->raw.modrm.reg == RSP_NUMBER && !info->raw.rex.R;
    return info->opcode == 0x89 && info->raw.modrm.mod == 3 && info->raw.modrm.rm == RSP_NUMBER && !info->raw.rex.B;
}

static void classify(const ZydisDecodedInstruction *info, struct instruction *instruction)
{
    bool relative = info->raw.imm[0].is_relative;
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        instruction->kind = relative ? INSTRUCTION_JUMP : INSTRUCTION_JUMP_INDIRECT;
        instruction->movable = is_plain_transfer(info);
        break;
    case ZYDIS_MNEMONIC_CALL:
        instruction->kind = relative ? INSTRUCTION_CALL : INSTRUCTION_CALL_INDIRECT;
        instruction->movable = is_plain_transfer(info) && (relative || call_can_move(info));
        break;
    case ZYDIS_MNEMONIC_RET:
        instruction->kind = INSTRUCTION_RETURN;
        instruction->movable = is_plain_transfer(info);
        break;
    case ZYDIS_MNEMONIC_SYSCALL:
        instruction->kind = INSTRUCTION_SYSCALL;
        instruction->movable = false;
        break;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_IRETQ:
        instruction->kind = INSTRUCTION_TRAP;
        instruction->movable = false;
        break;
    case ZYDIS_MNEMONIC_INT3: /* pads for some linkers, but a handler can go on after it */
        instruction->padding = true;
        instruction->movable = false;
        break;
    case ZYDIS_MNEMONIC_ENDBR64:
        instruction->landing_mark = true;
        instruction->movable = false;
        break;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_CPUID: /* may trap, and be emulated by its address */
        instruction->movable = false;
        break;
    case ZYDIS_MNEMONIC_NOP:
        instruction->padding = true;
        break;
    case ZYDIS_MNEMONIC_MOV:
        instruction->loads_stack = loads_stack_pointer(info);
        break;
    default:
        instruction->kind = relative ? INSTRUCTION_BRANCH : INSTRUCTION_PLAIN;
        instruction->movable = !relative || (info->mnemonic != ZYDIS_MNEMONIC_XBEGIN && is_plain_transfer(info));
    }
}

static void find_reference(const ZydisDecodedInstruction *info, struct instruction *instruction)
{
    if (addresses_from_pc(info)) {
        instruction->reference_kind = info->mnemonic == ZYDIS_MNEMONIC_LEA ? REFERENCE_ADDRESS : REFERENCE_MEMORY;
        instruction->reference = instruction_end(instruction) + info->raw.disp.value;
        instruction->movable &= !has_prefix(info, 0x67);
    } else if (info->raw.imm[0].size >= 32 && !info->raw.imm[0].is_relative) {
        instruction->reference_kind = REFERENCE_CONSTANT;
        instruction->reference = info->raw.imm[0].value.u;
    } else if (info->raw.disp.size == 32 && !instruction->padding) {
        instruction->reference_kind = REFERENCE_CONSTANT;
        instruction->reference = info->raw.disp.value;
    }
}

bool arch_decode(const uint8_t *bytes, size_t available, uint64_t address, struct instruction *instruction)
{
    ZydisDecodedInstruction info;
    if (!decode_raw(bytes, available, &info))
        return false;
    *instruction = (struct instruction){.bytes = bytes, .address = address, .length = info.length, .movable = true};
    classify(&info, instruction);
    find_reference(&info, instruction);
    if (instruction_is_direct(instruction))
        instruction->target = instruction_end(instruction) + info.raw.imm[0].value.s;
    return true;
}
