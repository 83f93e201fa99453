/* Relocated code computes what the original does, and every probe fires exactly when it should.
 *
 * Random functions are assembled into a library and run in this process: first as they are, an instruction at a time,
 * which gives the path that they take; then with probes at random places; and then with the patches written in
 * mid-run, as when a thread is stopped inside a window. */
#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/agent.h"
#include "splice/exits.h"
#include "support/random_code.h"

enum {
    LIBRARIES = 8,
    PLANS = 12,
    LONGEST_PATH = 1 << 16,
    TRAP_FLAG = 0x100,
    ARITHMETIC_FLAGS = 0x8d5,
};

struct run {
    struct machine before, after;
    u64_vec path; /* the address of each instruction, in the file */
};

struct subject {
    struct elf_file *file;
    struct flow *flow;
    void *library;
    uint64_t bias;
    struct span code; /* of the random functions */
    struct run runs[RANDOM_FUNCTIONS];
    VEC(struct site) sites;
    struct outline outlines[RANDOM_FUNCTIONS];
    struct plan plan;
};

/* For the signal handler. */
static struct subject subject;
static uint64_t path[LONGEST_PATH];
static volatile size_t steps, patch_at_step, moved_threads;

static uint64_t address_of(const char *name)
{
    return elf_find_symbol(subject.file, name)->address;
}

static void *in_memory(uint64_t address)
{
    return (void *)(subject.bias + address);
}

static uint64_t trampolines;

static void write_patches(void)
{
    vec_each (patch, &subject.plan.patches) {
        if (patch->kind == PATCH_SHORT_JUMP)
            arch_encode_short_jump(in_memory(patch->address), patch->address, patch->target);
        else
            arch_encode_jump(in_memory(patch->address), patch->address, trampolines + patch->target);
    }
}

static void restore_code(void)
{
    const struct code_map *code = &subject.flow->code;
    memcpy(in_memory(code->span.start), code->bytes, code->span.end - code->span.start);
}

static void on_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t pc = registers[REG_RIP] - subject.bias;
    if (!span_holds(subject.code, pc))
        return;
    path[steps++ % LONGEST_PATH] = pc;
    if (steps != patch_at_step)
        return;
    write_patches();
    vec_each (move, &subject.plan.moves) {
        if (move->address == pc) {
            registers[REG_RIP] = (greg_t)in_memory(trampolines + move->offset);
            moved_threads++;
        }
    }
    registers[REG_EFL] &= ~TRAP_FLAG;
}

static struct machine execute(struct machine machine, uint64_t flags)
{
    steps = 0;
    machine.flags |= flags;
    memcpy(in_memory(address_of("cells")), machine.cells, sizeof machine.cells);
    ((void (*)(struct machine *))in_memory(address_of("run")))(&machine);
    memcpy(machine.cells, in_memory(address_of("cells")), sizeof machine.cells);
    machine.flags &= ARITHMETIC_FLAGS;
    return machine;
}

static void assemble(uint64_t *seed, char *library)
{
    AUTO_TEXT struct text source = {0};
    char source_path[] = "/tmp/sonde-random-XXXXXX.s";
    write_random_library(&source, seed);
    int fd = mkstemps(source_path, 2), status = -1;
    assert_int_equal(write(fd, source.items, source.count), source.count);
    close(fd);
    close(mkstemp(library));
    char *argv[] = {"gcc", "-shared", "-nostdlib", source_path, "-o", library, NULL};
    pid_t pid;
    assert_int_equal(posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ), 0);
    waitpid(pid, &status, 0);
    assert_int_equal(status, 0);
    unlink(source_path);
}

static void make_writable(struct span span)
{
    uint64_t start = span.start - span.start % ARCH_PAGE_SIZE;
    assert_int_equal(mprotect(in_memory(start), span.end - start, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
}

static void load(uint64_t *seed)
{
    char library[] = "/tmp/sonde-random-XXXXXX";
    assemble(seed, library);
    subject = (struct subject){.library = dlopen(library, RTLD_NOW)};
    assert_non_null(subject.library);
    assert_succeeds(elf_open(library, &subject.file));
    assert_succeeds(flow_create(subject.file, &subject.flow));
    unlink(library);
    subject.bias = (uint64_t)dlsym(subject.library, "run") - address_of("run");
    subject.code = (struct span){address_of("f0"), address_of("run")};
    trampolines = address_of("trampolines");
    make_writable(subject.flow->code.span);
    make_writable((struct span){trampolines, trampolines + TRAMPOLINE_ROOM});
}

static void unload(void)
{
    for (size_t i = 0; i < RANDOM_FUNCTIONS; i++) {
        vec_free(&subject.runs[i].path);
        outline_deinit(&subject.outlines[i]);
    }
    vec_free(&subject.sites);
    flow_destroy(subject.flow);
    elf_close(subject.file);
    dlclose(subject.library);
}

static void record_runs(uint64_t *seed)
{
    patch_at_step = 0;
    for (size_t i = 0; i < RANDOM_FUNCTIONS; i++) {
        AUTO_TEXT struct text name = {0};
        text_add_format(&name, "f%zu", i);
        uint64_t start = address_of(text_string(&name));
        flow_outline(subject.flow, flow_function_at(subject.flow, start), &subject.outlines[i]);
        struct run *run = &subject.runs[i];
        run->before = (struct machine){.function = subject.bias + start, .fuel = 40};
        run->before.flags = random_next(seed) & ARITHMETIC_FLAGS;
        for (size_t j = 0; j < COUNT_OF(run->before.registers); j++)
            run->before.registers[j] = random_next(seed);
        run->after = execute(run->before, TRAP_FLAG);
        assert_in_range(steps, 1, LONGEST_PATH);
        vec_append(&run->path, path, steps);
    }
}

static void add_site(struct site site)
{
    site.call = (struct handler_call){.site = subject.sites.count, .handler = HANDLER_MARK};
    assert_true(site.call.site < MOST_SITES);
    vec_push(&subject.sites, site);
}

static void choose_sites(uint64_t *seed, uint64_t rarity)
{
    const struct code_map *code = &subject.flow->code;
    subject.sites.count = 0;
    for (const struct outline *each = subject.outlines; each < subject.outlines + RANDOM_FUNCTIONS; each++)
        if (random_below(seed, 3))
            add_site((struct site){each->entry, AT_CALL, .loops = each->loops.items, .loop_count = each->loops.count});
    struct instruction instruction;
    for (uint64_t at = subject.code.start; code_decode(code, at, subject.code.end, &instruction);
         at = instruction_end(&instruction)) {
        if (code_marks(code, at) & MARK_PADDING)
            continue;
        bool branches = instruction.kind == INSTRUCTION_BRANCH && instruction.target != instruction_end(&instruction);
        if (!random_below(seed, rarity))
            add_site((struct site){.address = at, .moment = BEFORE});
        if (branches && !random_below(seed, rarity))
            add_site((struct site){.address = at, .moment = WHEN_TAKEN});
        if ((branches || instruction.kind == INSTRUCTION_PLAIN) && !random_below(seed, 2 * rarity))
            add_site((struct site){.address = at, .moment = AFTER});
    }
}

static uint64_t expected_hits(const struct site *site, const u64_vec *taken)
{
    struct instruction instruction = {0};
    assert_true(code_decode(&subject.flow->code, site->address, UINT64_MAX, &instruction));
    uint64_t hits = 0;
    for (size_t i = 0; i < taken->count; i++) {
        if (taken->items[i] != site->address)
            continue;
        bool runs_on = i + 1 < taken->count && taken->items[i + 1] == instruction_end(&instruction), loops = false;
        for (size_t j = 0; i && j < site->loop_count; j++)
            loops |= taken->items[i - 1] == site->loops[j];
        hits += site->moment == AFTER ? runs_on : site->moment == WHEN_TAKEN ? !runs_on : !loops;
    }
    return hits;
}

static void check_run(const struct run *run, uint64_t *seed)
{
    uint64_t *hits = memset(in_memory(address_of("hits")), 0, MOST_SITES * sizeof *hits);
    write_patches();
    struct machine after = execute(run->before, 0);
    assert_memory_equal(&after, &run->after, sizeof after);
    vec_each (site, &subject.sites)
        if (hits[site->call.site] != (site->refusal ? 0 : expected_hits(site, &run->path)))
            fail_msg("%lu hits at %#lx, moment %d", hits[site->call.site], site->address, site->moment);
    restore_code();
    patch_at_step = 1 + random_below(seed, MIN(run->path.count, 40));
    after = execute(run->before, TRAP_FLAG);
    assert_memory_equal(&after, &run->after, sizeof after);
    restore_code();
}

TEST(relocated_code_computes_the_same)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    const char *wanted = getenv("SONDE_RANDOM_LIBRARIES");
    size_t patches[PATCH_KINDS] = {0}, detours = 0;
    for (uint64_t library = 0; library < (wanted ? strtoull(wanted, NULL, 10) : LIBRARIES); library++) {
        uint64_t seed = library;
        load(&seed);
        record_runs(&seed);
        for (uint64_t round = 0; round < PLANS; round++) {
            choose_sites(&seed, 1 + round);
            plan_sites(&subject.flow->code, &(struct hindrances){0}, subject.sites.items, subject.sites.count,
                       &subject.plan);
            const struct code_writer *code = &subject.plan.code;
            assert_true(code->bytes.count <= TRAMPOLINE_ROOM);
            memcpy(in_memory(trampolines), code->bytes.items, code->bytes.count);
            assert_true(arch_link(code, (struct link_addresses){trampolines, address_of("mark") - AGENT_MARK, 0},
                                  in_memory(trampolines)));
            for (size_t i = 0; i < RANDOM_FUNCTIONS; i += 2)
                check_run(&subject.runs[i], &seed);
            vec_each (patch, &subject.plan.patches)
                patches[patch->kind]++;
            detours += subject.plan.detours;
            plan_deinit(&subject.plan);
        }
        unload();
    }
    assert_true(patches[PATCH_JUMP] > 100 && patches[PATCH_SHORT_JUMP] > 100 && detours > 100 && moved_threads > 100);
}

RUN_TESTS(cmocka_unit_test(relocated_code_computes_the_same))
