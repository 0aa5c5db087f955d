#include "datapath/programs/specialise.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define LOAD_64_BITS (BPF_LD | BPF_IMM | BPF_DW)
#define JUMP	     (BPF_JMP | BPF_JA)

/* A marker is a 64-bit load, which takes two instructions, and a jump. */
#define MARKER_JUMP 2

struct node {
	bool is_reached;
	bool is_on_path; /* of the search */
	bool is_removed;
	bool closes_loop; /* it leads back to an instruction on the path; see visit() */
};

struct flow_graph {
	const struct bpf_insn *code;
	struct node *nodes;
	uint64_t features;
};

static bool is_marker(const struct bpf_insn *insn)
{
	return insn->code == LOAD_64_BITS && insn->dst_reg == BPF_REG_10;
}

/* A call of a BPF function, or its address for a callback. */
static bool names_function(const struct bpf_insn *insn)
{
	return (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL) ||
	       (insn->code == LOAD_64_BITS && insn->src_reg == BPF_PSEUDO_FUNC);
}

static bool is_jump(const struct bpf_insn *insn)
{
	return (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32) &&
	       BPF_OP(insn->code) != BPF_CALL && BPF_OP(insn->code) != BPF_EXIT;
}

static size_t target_of(const struct bpf_insn *code, size_t at)
{
	return at + 1 +
	       (size_t)(ptrdiff_t)(names_function(&code[at]) ? code[at].imm : code[at].off);
}

static bool visit(struct flow_graph *graph, size_t at);

/* A marker goes, and with any of its features so does its jump. */
static bool visit_marker(struct flow_graph *graph, size_t at)
{
	const struct bpf_insn *load = &graph->code[at];
	uint64_t mask = (uint64_t)(uint32_t)load[1].imm << 32 | (uint32_t)load[0].imm;

	graph->nodes[at].is_removed = true;
	return visit(graph, at + MARKER_JUMP + !!(mask & graph->features));
}

/*
 * A depth-first search in the verifier's own order. Returns whether `at` was on the path already.
 * Before Linux 6.7 the verifier says "back-edge" of a loop that it comes round without a jump, as
 * clang may lay one out. So such a place gets a jump to the next instruction, which the kernel
 * removes again.
 */
static bool visit(struct flow_graph *graph, size_t at)
{
	const struct bpf_insn *insn = &graph->code[at];
	struct node *node = &graph->nodes[at];

	if (node->is_reached)
		return node->is_on_path;
	node->is_reached = node->is_on_path = true;
	if (is_marker(insn))
		node->closes_loop = visit_marker(graph, at);
	else if (insn->code == JUMP)
		node->closes_loop = visit(graph, target_of(graph->code, at));
	else if (insn->code != (BPF_JMP | BPF_EXIT))
		node->closes_loop = visit(graph, at + 1 + (insn->code == LOAD_64_BITS));
	if ((is_jump(insn) && insn->code != JUMP) || names_function(insn))
		visit(graph, target_of(graph->code, at));
	node->is_on_path = false;
	return false;
}

static bool is_kept(const struct node *node)
{
	return node->is_reached && !node->is_removed;
}

/* Jumps over nothing but removed code go too. */
static void remove_idle_jumps(const struct flow_graph *graph, size_t count)
{
	size_t next_kept = count;

	for (size_t at = count; at--;) {
		struct node *node = &graph->nodes[at];
		size_t target = target_of(graph->code, at);

		if (graph->code[at].code == JUMP && target > at && target <= next_kept &&
		    !node->closes_loop)
			node->is_removed = true;
		if (is_kept(node) || node->closes_loop)
			next_kept = at;
	}
}

static void emit(const struct flow_graph *graph, size_t count, struct specialised *program)
{
	for (size_t at = 0; at < count; at++) {
		const struct node *node = &graph->nodes[at];

		program->offsets[at] = (uint32_t)program->code.count;
		if (is_kept(node))
			*vector_add(&program->code) = graph->code[at];
		if (is_kept(node) && graph->code[at].code == LOAD_64_BITS)
			*vector_add(&program->code) = graph->code[at + 1];
		if (node->closes_loop && graph->code[at].code != JUMP)
			*vector_add(&program->code) = (struct bpf_insn){.code = JUMP};
	}
}

static void relink(const struct flow_graph *graph, size_t count, const struct specialised *program)
{
	for (size_t at = 0; at < count; at++) {
		const struct bpf_insn *old = &graph->code[at];
		struct bpf_insn *insn;
		int32_t distance;

		if (!is_kept(&graph->nodes[at]) || !(is_jump(old) || names_function(old)))
			continue;
		insn = &program->code.items[program->offsets[at]];
		distance = (int32_t)(program->offsets[target_of(graph->code, at)] -
				     program->offsets[at] - 1);
		if (names_function(old))
			insn->imm = distance;
		else
			insn->off = (int16_t)distance;
	}
}

struct specialised specialise(const struct bpf_insn *code, size_t count, uint64_t features)
{
	AUTO_FREE struct node *nodes = memory_zeroed(count, sizeof(*nodes));
	struct specialised program = {.offsets = memory_zeroed(count, sizeof(*program.offsets))};
	struct flow_graph graph = {code, nodes, features};

	visit(&graph, 0);
	remove_idle_jumps(&graph, count);
	emit(&graph, count, &program);
	relink(&graph, count, &program);
	return program;
}

void specialised_free(struct specialised *program)
{
	free(program->code.items);
	free(program->offsets);
}

/*
 * Where several land on one instruction, the last is its own, and the others were of removed code.
 */
uint32_t specialised_move_records(const struct specialised *program, void *records, uint32_t count,
				  uint32_t size)
{
	uint32_t kept = 0, last = UINT32_MAX;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t *record = (uint32_t *)((char *)records + (size_t)i * size);

		*record = program->offsets[*record];
		if (*record == program->code.count)
			break;
		kept -= *record == last;
		last = *record;
		memmove((char *)records + (size_t)kept++ * size, record, size);
	}
	return kept;
}
