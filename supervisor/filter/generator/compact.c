/*
 * The kernel compiles the filter at the start of every run, in time proportional to its length, so
 * this shortens it. The program is specialized for each call number, equal parts are shared, and
 * neighbouring numbers with the same result become one range of a binary search. A lone number
 * that differs from its neighbours takes one test within their range.
 */
#include "arch/abi.h"
#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "supervisor/filter/generator/generator.h"

#include <err.h>
#include <seccomp.h>

enum {
    LOAD = BPF_LD | BPF_W | BPF_ABS,
    AND = BPF_ALU | BPF_AND | BPF_K,
    RETURN = BPF_RET | BPF_K,
    GO_TO = BPF_JMP | BPF_JA,
    IF_EQUAL = BPF_JMP | BPF_JEQ | BPF_K,
    IF_ANY_BIT = BPF_JMP | BPF_JSET | BPF_K,
    UNKNOWN = -1,
    MAX_EXCEPTIONS = 8,       /* in one range, since they are tested in turn */
    MAX_JUMP = UINT8_MAX - 2, /* with room for the other branch's steps */
};

/* An instruction, and the nodes that follow it. Equal nodes exist once. */
struct bpf_node {
    uint32_t code;
    uint32_t k;
    uint32_t next; /* for a jump, where it goes if its test holds */
    uint32_t otherwise;
};

struct graph {
    const struct bpf_program *source;
    ARRAY(struct bpf_node) nodes;
    struct map ids;
    uint32_t number;         /* the call that the program is being specialized for */
    struct map found;        /* for that call: instruction index and accumulator, to node */
    struct bpf_program *out; /* last instruction first */
    size_t *lengths;         /* of `out` just after each node was added to it; or 0 */
};

static uint32_t node_of(struct graph *graph, struct bpf_node node)
{
    uint32_t *id = map_find(&graph->ids, &node, sizeof(node));
    if (!id) {
        id = map_insert(&graph->ids, &node, sizeof(node), sizeof(*id));
        *id = (uint32_t)graph->nodes.count;
        *ARRAY_ADD(graph->nodes) = node;
    }
    return *id;
}

static uint32_t branch(struct graph *graph, struct bpf_node jump)
{
    return jump.next == jump.otherwise ? jump.next : node_of(graph, jump);
}

static bool ignores_accumulator(const struct graph *graph, uint32_t id)
{
    return graph->nodes.items[id].code == RETURN || graph->nodes.items[id].code == LOAD;
}

/* What a node comes to if the word at `offset` is loaded already. NOLINTNEXTLINE(misc-no-recursion)
 */
static uint32_t after_load(struct graph *graph, uint32_t offset, uint32_t id)
{
    struct bpf_node node = graph->nodes.items[id];
    if (BPF_CLASS(node.code) != BPF_JMP)
        return node.code == LOAD && node.k == offset ? node.next : id;
    node.next = after_load(graph, offset, node.next);
    node.otherwise = after_load(graph, offset, node.otherwise);
    return branch(graph, node);
}

/* A node for an instruction that only sets the accumulator. It is dropped if nothing reads that. */
static uint32_t step_to(struct graph *graph, uint32_t code, uint32_t k, uint32_t next)
{
    struct bpf_node test = graph->nodes.items[next];
    if (ignores_accumulator(graph, next) || (code == AND && k == UINT32_MAX))
        return next;
    /* A mask and a comparison for none of its bits, or for its only bit, make one instruction. */
    if (code == AND && test.code == IF_EQUAL && ignores_accumulator(graph, test.next) &&
        ignores_accumulator(graph, test.otherwise)) {
        if (test.k == 0)
            return branch(graph, (struct bpf_node){IF_ANY_BIT, k, test.otherwise, test.next});
        if (test.k == k && __builtin_popcount(k) == 1)
            return branch(graph, (struct bpf_node){IF_ANY_BIT, k, test.next, test.otherwise});
    }
    return node_of(graph,
                   (struct bpf_node){code, k, code == LOAD ? after_load(graph, k, next) : next});
}

static bool holds(const struct sock_filter *jump, uint32_t value)
{
    switch (jump->code) {
    case BPF_JMP | BPF_JEQ | BPF_K:
        return value == jump->k;
    case BPF_JMP | BPF_JGT | BPF_K:
        return value > jump->k;
    case BPF_JMP | BPF_JGE | BPF_K:
        return value >= jump->k;
    default:
        errx(EXIT_FAILURE, "libseccomp gave the unexpected instruction %#x", jump->code);
    }
}

/* NOLINTBEGIN(misc-no-recursion): a filter only jumps forward. */

static uint32_t specialize(struct graph *graph, size_t at, int64_t value);

static uint32_t specialize_step(struct graph *graph, size_t at, int64_t value)
{
    const struct sock_filter *step = &graph->source->code[at++];
    if (step->code == RETURN)
        return node_of(graph, (struct bpf_node){RETURN, step->k});
    if (step->code == GO_TO)
        return specialize(graph, at + step->k, value);
    if (step->code == LOAD && step->k == offsetof(struct seccomp_data, nr))
        return specialize(graph, at, graph->number);
    if (step->code == LOAD && step->k == offsetof(struct seccomp_data, arch))
        return specialize(graph, at, seccomp_arch_native());
    if (step->code == AND && (value != UNKNOWN || step->k == 0))
        return specialize(graph, at, value & step->k);
    if (step->code == LOAD || step->code == AND)
        return step_to(graph, step->code, step->k, specialize(graph, at, UNKNOWN));
    bool is_taken = holds(step, (uint32_t)value);
    if (value != UNKNOWN)
        return specialize(graph, at + (is_taken ? step->jt : step->jf), value);
    uint32_t next = specialize(graph, at + step->jt, value);
    return branch(graph, (struct bpf_node){step->code, step->k, next,
                                           specialize(graph, at + step->jf, value)});
}

/* What remains of the program from instruction `at` on, once the call's number is known. */
static uint32_t specialize(struct graph *graph, size_t at, int64_t value)
{
    const int64_t key[] = {(int64_t)at, value};
    const uint32_t *found = map_find(&graph->found, key, sizeof(key));
    if (found)
        return *found;
    uint32_t id = specialize_step(graph, at, value);
    return *(uint32_t *)map_insert(&graph->found, key, sizeof(key), sizeof(id)) = id;
}

struct call_range {
    uint32_t first;
    uint32_t node;
};

static uint32_t search(struct graph *graph, const struct call_range *ranges, size_t count)
{
    if (count == 1)
        return ranges->node;
    size_t half = count / 2;
    uint32_t upper = search(graph, ranges + half, count - half);
    return branch(graph, (struct bpf_node){BPF_JMP | BPF_JGE | BPF_K, ranges[half].first, upper,
                                           search(graph, ranges, half)});
}

static size_t put(struct bpf_program *out, struct sock_filter step)
{
    if (out->length == COUNT_OF(out->code))
        errx(EXIT_FAILURE, "the filter is too long");
    out->code[out->length++] = step;
    return out->length;
}

/* Puts a node within `reach` instructions, by adding a jump to it or a copy of its return. */
static void bring_near(struct graph *graph, uint32_t id, size_t reach)
{
    const struct bpf_node *node = &graph->nodes.items[id];
    size_t distance = graph->out->length - graph->lengths[id];
    if (distance > reach)
        graph->lengths[id] =
            put(graph->out, node->code == RETURN ? (struct sock_filter)BPF_STMT(RETURN, node->k)
                                                 : (struct sock_filter)BPF_STMT(GO_TO, distance));
}

static void emit(struct graph *graph, uint32_t id)
{
    if (graph->lengths[id])
        return;
    const struct bpf_node *node = &graph->nodes.items[id];
    struct sock_filter step = BPF_STMT(node->code, node->k);
    if (BPF_CLASS(node->code) == BPF_JMP) {
        emit(graph, node->next);
        emit(graph, node->otherwise);
        bring_near(graph, node->next, MAX_JUMP);
        bring_near(graph, node->otherwise, MAX_JUMP);
        step.jt = (uint8_t)(graph->out->length - graph->lengths[node->next]);
        step.jf = (uint8_t)(graph->out->length - graph->lengths[node->otherwise]);
    } else if (node->code != RETURN) {
        emit(graph, node->next);
        bring_near(graph, node->next, 0);
    }
    graph->lengths[id] = put(graph->out, step);
}

/* NOLINTEND(misc-no-recursion) */

/* Makes one range from the number `*next` on, and moves that past it. */
static struct call_range take_range(struct graph *graph, const uint32_t *nodes, uint32_t *next)
{
    struct call_range range = {*next, nodes[*next]};
    uint32_t usual = range.node;
    unsigned exceptions = 0;
    for (uint32_t at = *next; at <= ARCH_NUMBER_LIMIT && exceptions <= MAX_EXCEPTIONS; at++) {
        if (nodes[at] == usual)
            *next = at + 1;
        else if (nodes[at] == nodes[at - 1] || at == ARCH_NUMBER_LIMIT)
            break;
        else
            exceptions++;
    }
    for (uint32_t at = range.first; at < *next; at++) {
        if (nodes[at] != usual)
            range.node = branch(graph, (struct bpf_node){IF_EQUAL, at, nodes[at], range.node});
    }
    return range;
}

/* Another architecture, and a number beyond the table's, get ENOSYS as they do in the source. */
static uint32_t build(struct graph *graph)
{
    uint32_t absent = node_of(graph, (struct bpf_node){RETURN, SCMP_ACT_ERRNO(ENOSYS)});
    must(graph->nodes.items);
    uint32_t nodes[ARCH_NUMBER_LIMIT + 1] = {[ARCH_NUMBER_LIMIT] = absent};
    for (graph->number = 0; graph->number < ARCH_NUMBER_LIMIT; graph->number++) {
        nodes[graph->number] = specialize(graph, 0, UNKNOWN);
        map_clear(&graph->found);
    }
    struct call_range ranges[ARCH_NUMBER_LIMIT + 1];
    size_t count = 0;
    for (uint32_t next = 0; next <= ARCH_NUMBER_LIMIT;)
        ranges[count++] = take_range(graph, nodes, &next);
    uint32_t native =
        step_to(graph, LOAD, offsetof(struct seccomp_data, nr), search(graph, ranges, count));
    struct bpf_node check = {IF_EQUAL, seccomp_arch_native(), native, absent};
    return step_to(graph, LOAD, offsetof(struct seccomp_data, arch), branch(graph, check));
}

void generator_compact(struct bpf_program *program)
{
    AUTO_FREE struct bpf_program *out = NEW(struct bpf_program);
    struct graph graph = {.source = program, .out = out};
    uint32_t start = build(&graph);
    graph.lengths = must(calloc(graph.nodes.count, sizeof(size_t)));
    emit(&graph, start);
    program->length = out->length;
    for (size_t i = 0; i < out->length; i++)
        program->code[i] = out->code[out->length - 1 - i];
    free(graph.lengths);
    free(graph.nodes.items);
    map_clear(&graph.ids);
}
