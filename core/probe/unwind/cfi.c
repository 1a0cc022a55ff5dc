/* SPDX-License-Identifier: Apache-2.0 */
#include "cfi.h"
#include "wire/byte_reader.h"

#include <dwarf.h>
#include <string.h>

/* A frame description entry (FDE), with the fields of its common information entry (CIE). */
struct fde {
    struct ms_span code;
    struct ms_reader cie_program, program;
    uint64_t code_factor, data_factor;
    uint8_t encoding;
    bool augmented, signal_frame;
};

struct machine {
    const struct fde *fde;
    struct ms_cfi *cfi;
    struct ms_reader program;
    uintptr_t location;
    unsigned remembered;
};

static struct ms_reader reader_at(const struct ms_module *module, uintptr_t address)
{
    const uint8_t *start = (const uint8_t *)address;
    return (struct ms_reader){start, start + ms_module_bytes_left(module, address), false};
}

static uint64_t read_pointer(struct ms_reader *reader, uint8_t encoding)
{
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)reader->at : 0;
    unsigned format = encoding & 7;
    bool is_signed = encoding & DW_EH_PE_signed;
    if (format == DW_EH_PE_uleb128)
        return base + ms_read_leb(reader, is_signed);
    unsigned size = format == DW_EH_PE_udata2 ? 2 : format == DW_EH_PE_udata4 ? 4 : 8;
    return base + (is_signed ? ms_read_signed(reader, size) : ms_read_unsigned(reader, size));
}

static struct ms_reader read_entry(const struct ms_module *module, uintptr_t address)
{
    struct ms_reader reader = reader_at(module, address);
    return ms_read_part(&reader, ms_read_unsigned(&reader, 4));
}

static void read_augmentation(const char *letters, struct ms_reader data, struct fde *into)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            into->encoding = ms_read_byte(&data);
        else if (*letters == 'P')
            read_pointer(&data, ms_read_byte(&data));
        else if (*letters == 'L')
            ms_read_byte(&data);
        else if (*letters == 'S')
            into->signal_frame = true;
    }
}

static bool read_cie(struct ms_reader entry, struct fde *into)
{
    if (ms_read_unsigned(&entry, 4) != 0)
        return false;
    uint8_t version = ms_read_byte(&entry);
    const char *letters = (const char *)entry.at;
    while (ms_read_byte(&entry))
        continue;
    into->code_factor = ms_read_uleb(&entry);
    into->data_factor = ms_read_sleb(&entry);
    uint64_t return_column = version == 1 ? ms_read_byte(&entry) : ms_read_uleb(&entry);
    if (entry.failed || return_column != MS_REG_RETURN || (*letters && *letters != 'z'))
        return false;
    into->augmented = *letters == 'z';
    if (into->augmented)
        read_augmentation(letters, ms_read_part(&entry, ms_read_uleb(&entry)), into);
    into->cie_program = entry;
    return !entry.failed;
}

static bool read_fde(const struct ms_module *module, uintptr_t address, struct fde *into)
{
    *into = (struct fde){0};
    struct ms_reader entry = read_entry(module, address);
    uintptr_t here = (uintptr_t)entry.at;
    uint64_t distance = ms_read_unsigned(&entry, 4);
    if (!distance || !read_cie(read_entry(module, here - distance), into))
        return false;
    into->code.low = read_pointer(&entry, into->encoding);
    into->code.high = into->code.low + read_pointer(&entry, into->encoding & 0x0f);
    if (into->augmented)
        ms_read_part(&entry, ms_read_uleb(&entry));
    into->program = entry;
    return !entry.failed;
}

/* Searches the table in .eh_frame_hdr, which every linker writes in this one encoding. */
static bool find_fde(const struct ms_module *module, uintptr_t address, struct fde *into)
{
    const Elf64_Phdr *header = ms_module_header(module, PT_GNU_EH_FRAME);
    if (!header)
        return false;
    uintptr_t base = module->bias + header->p_vaddr;
    struct ms_reader reader = reader_at(module, base);
    uint8_t version = ms_read_byte(&reader);
    uint8_t section_encoding = ms_read_byte(&reader), count_encoding = ms_read_byte(&reader);
    if (version != 1 || ms_read_byte(&reader) != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    read_pointer(&reader, section_encoding);
    uint32_t count = (uint32_t)read_pointer(&reader, count_encoding);
    const struct __attribute__((packed)) {
        int32_t code, entry;
    } *table = (const void *)ms_read_part(&reader, count * sizeof *table).at;
    if (reader.failed || !count)
        return false;
    for (; count > 1; count -= count / 2)
        if (base + (uintptr_t)table[count / 2].code <= address)
            table += count / 2;
    return read_fde(module, base + (uintptr_t)table->entry, into) &&
           ms_span_holds(into->code, address);
}

/* Rules for registers that we do not follow, such as vector ones, are dropped. */
static void set_rule(struct machine *machine, uint64_t reg, struct ms_recovery rule)
{
    if (reg < MS_REG_COUNT)
        machine->cfi->row.registers[reg] = rule;
}

static void restore_rule(struct machine *machine, uint64_t reg)
{
    if (reg < MS_REG_COUNT)
        set_rule(machine, reg, machine->cfi->initial.registers[reg]);
}

static uint8_t read_register(struct machine *machine)
{
    uint64_t reg = ms_read_uleb(&machine->program);
    return reg < MS_REG_COUNT ? (uint8_t)reg : MS_REG_COUNT;
}

static struct ms_recovery read_offset(struct machine *machine, uint8_t kind, bool is_signed)
{
    uint64_t factored = ms_read_leb(&machine->program, is_signed);
    return (struct ms_recovery){kind, .offset = factored * machine->fde->data_factor};
}

static struct ms_recovery read_expression(struct machine *machine, uint8_t kind)
{
    struct ms_reader block = ms_read_part(&machine->program, ms_read_uleb(&machine->program));
    return (struct ms_recovery){kind, .size = (uint32_t)(block.end - block.at),
                                .expression = block.at};
}

static struct ms_recovery read_rule(struct machine *machine, uint8_t operation)
{
    switch (operation) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return read_offset(machine, MS_AT_OFFSET, operation == DW_CFA_offset_extended_sf);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return read_offset(machine, MS_IS_OFFSET, operation == DW_CFA_val_offset_sf);
    case DW_CFA_register:
        return (struct ms_recovery){MS_IS_REGISTER, .reg = read_register(machine)};
    case DW_CFA_expression:
        return read_expression(machine, MS_AT_EXPRESSION);
    case DW_CFA_val_expression:
        return read_expression(machine, MS_IS_EXPRESSION);
    case DW_CFA_undefined:
        return (struct ms_recovery){MS_UNDEFINED};
    case DW_CFA_same_value:
        return (struct ms_recovery){MS_UNCHANGED};
    default:
        machine->program.failed = true;
        return (struct ms_recovery){MS_UNDEFINED};
    }
}

static void define_cfa(struct machine *machine, uint8_t operation)
{
    struct ms_recovery *cfa = &machine->cfi->row.cfa;
    if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf) {
        cfa->kind = MS_IS_REGISTER;
        cfa->reg = read_register(machine);
    }
    if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
        cfa->offset = ms_read_uleb(&machine->program);
    else if (operation != DW_CFA_def_cfa_register)
        cfa->offset = read_offset(machine, 0, true).offset;
    /* A new offset is invalid after an expression, whose pointer it has overwritten. */
    if (cfa->kind != MS_IS_REGISTER)
        cfa->kind = MS_UNDEFINED;
}

static void execute_extended(struct machine *machine, uint8_t operation)
{
    struct ms_cfi *cfi = machine->cfi;
    switch (operation) {
    case DW_CFA_nop:
    case DW_CFA_GNU_window_save: /* negate_ra_state on aarch64; we always strip signatures */
        break;
    case DW_CFA_GNU_args_size:
        ms_read_uleb(&machine->program);
        break;
    case DW_CFA_set_loc:
        machine->location = read_pointer(&machine->program, machine->fde->encoding);
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location +=
            ms_read_unsigned(&machine->program, 1U << (operation - DW_CFA_advance_loc1)) *
            machine->fde->code_factor;
        break;
    case DW_CFA_remember_state:
        if (machine->remembered == MS_CFI_REMEMBERED)
            machine->program.failed = true;
        else
            cfi->remembered[machine->remembered++] = cfi->row;
        break;
    case DW_CFA_restore_state:
        if (machine->remembered == 0)
            machine->program.failed = true;
        else
            cfi->row = cfi->remembered[--machine->remembered];
        break;
    case DW_CFA_restore_extended:
        restore_rule(machine, read_register(machine));
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(machine, operation);
        break;
    case DW_CFA_def_cfa_expression:
        cfi->row.cfa = read_expression(machine, MS_IS_EXPRESSION);
        break;
    default: {
        uint8_t reg = read_register(machine);
        set_rule(machine, reg, read_rule(machine, operation));
    }
    }
}

static bool run(struct machine *machine, struct ms_reader program, uintptr_t address)
{
    machine->program = program;
    while (ms_read_more(&machine->program) && !machine->program.failed &&
           machine->location <= address) {
        uint8_t operation = ms_read_byte(&machine->program), operand = operation & 0x3f;
        if (operation - operand == DW_CFA_advance_loc)
            machine->location += operand * machine->fde->code_factor;
        else if (operation - operand == DW_CFA_offset)
            set_rule(machine, operand, read_offset(machine, MS_AT_OFFSET, false));
        else if (operation - operand == DW_CFA_restore)
            restore_rule(machine, operand);
        else
            execute_extended(machine, operation);
    }
    return !machine->program.failed;
}

bool ms_cfi_read(const struct ms_module *module, uintptr_t address, struct ms_cfi *cfi)
{
    struct fde fde;
    if (!find_fde(module, address, &fde))
        return false;
    struct machine machine = {&fde, cfi, .location = fde.code.low};
    cfi->signal_frame = fde.signal_frame;
    memset(&cfi->row, 0, sizeof cfi->row);
    cfi->initial = cfi->row;
    if (!run(&machine, fde.cie_program, address))
        return false;
    cfi->initial = cfi->row;
    return run(&machine, fde.program, address);
}

void ms_cfi_function(const struct ms_module *module, uintptr_t address, struct ms_span parts[2])
{
    struct fde body, next;
    parts[0] = parts[1] = (struct ms_span){0};
    if (!find_fde(module, address, &body))
        return;
    parts[0] = body.code;
    /* The cold part has the next FDE, and the linker puts it before all hot code. */
    if (read_fde(module, (uintptr_t)body.program.end, &next) && next.code.low < address)
        parts[1] = next.code;
}
