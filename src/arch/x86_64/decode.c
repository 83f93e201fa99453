/* Whole modules go through arch_decode(), so it asks Zydis only for raw fields, and only once for each shape. */
#include "arch/x86_64/decode.h"

#include "arch/x86_64/shapes.h"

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

static void take_number(struct shape *shape, uint8_t offset, uint8_t bits, bool is_signed)
{
    shape->number_offset = offset;
    shape->number_size = bits / 8;
    shape->number_signed = is_signed;
}

/* Finds the one number in the instruction that may say something about other code. */
static void find_number(const ZydisDecodedInstruction *info, struct instruction *instruction, struct shape *shape)
{
    const struct ZydisDecodedInstructionRawImm_ *immediate = &info->raw.imm[0];
    if (instruction_is_direct(instruction)) {
        take_number(shape, immediate->offset, immediate->size, true);
    } else if (addresses_from_pc(info)) {
        instruction->reference_kind = info->mnemonic == ZYDIS_MNEMONIC_LEA ? REFERENCE_ADDRESS : REFERENCE_MEMORY;
        instruction->movable &= !has_prefix(info, 0x67);
        take_number(shape, info->raw.disp.offset, 32, true);
    } else if (immediate->size >= 32) {
        instruction->reference_kind = REFERENCE_CONSTANT;
        take_number(shape, immediate->offset, immediate->size, immediate->is_signed);
    } else if (info->raw.disp.size == 32 && !instruction->padding) {
        instruction->reference_kind = REFERENCE_CONSTANT;
        take_number(shape, info->raw.disp.offset, 32, true);
    }
}

/* How many of the first bytes settle the shape: all that come before its numbers. */
static size_t telling_bytes(const ZydisDecodedInstruction *info)
{
    /* 3DNow! has its opcode last, and whether a call can move depends on its displacement. */
    bool numbers_matter = info->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
                          (info->mnemonic == ZYDIS_MNEMONIC_CALL && (info->attributes & ZYDIS_ATTRIB_HAS_SIB));
    size_t count = info->length;
    if (info->raw.imm[0].size && !numbers_matter)
        count = info->raw.imm[0].offset;
    if (info->raw.disp.size && !numbers_matter)
        count = info->raw.disp.offset;
    return count;
}

static bool decode_shape(const uint8_t *bytes, size_t available, struct shape *shape)
{
    ZydisDecodedInstruction info;
    if (!decode_raw(bytes, available, &info))
        return false;
    struct instruction instruction = {.movable = true};
    *shape = (struct shape){.length = info.length};
    classify(&info, &instruction);
    find_number(&info, &instruction, shape);
    shape->kind = instruction.kind;
    shape->reference_kind = instruction.reference_kind;
    shape->movable = instruction.movable;
    shape->padding = instruction.padding;
    shape->landing_mark = instruction.landing_mark;
    shape->loads_stack = instruction.loads_stack;
    shapes_remember(bytes, telling_bytes(&info), *shape);
    return true;
}

static uint64_t number_in(const uint8_t *bytes, struct shape shape)
{
    uint64_t wide;
    uint32_t number;
    bytes += shape.number_offset;
    switch (shape.number_size) {
    case 1:
        return (int8_t)bytes[0];
    case 2:
        return (int16_t)(bytes[0] | bytes[1] << 8);
    case 4:
        memcpy(&number, bytes, sizeof number);
        return shape.number_signed ? (uint64_t)(int32_t)number : number;
    default:
        memcpy(&wide, bytes, sizeof wide);
        return wide;
    }
}

bool arch_decode(const uint8_t *bytes, size_t available, uint64_t address, struct instruction *instruction)
{
    struct shape shape;
    if ((!shapes_recall(bytes, available, &shape) && !decode_shape(bytes, available, &shape)) ||
        shape.length > available)
        return false;
    *instruction = (struct instruction){.bytes = bytes,
                                        .address = address,
                                        .length = shape.length,
                                        .kind = shape.kind,
                                        .reference_kind = shape.reference_kind,
                                        .movable = shape.movable,
                                        .padding = shape.padding,
                                        .landing_mark = shape.landing_mark,
                                        .loads_stack = shape.loads_stack};
    if (!shape.number_size)
        return true;
    uint64_t number =
        number_in(bytes, shape) + (shape.reference_kind == REFERENCE_CONSTANT ? 0 : address + shape.length);
    *(shape.reference_kind == REFERENCE_NONE ? &instruction->target : &instruction->reference) = number;
    return true;
}
