/* Small programs with markers, and what is left of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "datapath/programs/specialise.h"

#define SET(value)                                                                                 \
	{                                                                                          \
		.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = (value)                                \
	}
#define JUMP(distance)                                                                             \
	{                                                                                          \
		.code = BPF_JMP | BPF_JA, .off = (distance)                                        \
	}
#define IF_ZERO(distance)                                                                          \
	{                                                                                          \
		.code = BPF_JMP | BPF_JEQ | BPF_K, .off = (distance)                               \
	}
#define CALL(distance)                                                                             \
	{                                                                                          \
		.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = (distance)          \
	}
#define EXIT                                                                                       \
	{                                                                                          \
		.code = BPF_JMP | BPF_EXIT                                                         \
	}

/* What HAS() leaves. The jump is for a program without the features. */
#define MARKER(low, high, distance)                                                                \
	{.code = BPF_LD | BPF_IMM | BPF_DW, .dst_reg = BPF_REG_10, .imm = (low)}, {.imm = (high)}, \
		JUMP(distance)

#define assert_leaves(code, features, ...)                                                         \
	check_left(code, ARRAY_SIZE(code), features, (struct bpf_insn[]){__VA_ARGS__},             \
		   sizeof((struct bpf_insn[]){__VA_ARGS__}))

static void check_left(const struct bpf_insn *code, size_t count, uint64_t features,
		       const struct bpf_insn *left, size_t size)
{
	CLEANUP(specialised_free) struct specialised program = specialise(code, count, features);

	assert_int_equal(program.code.count * sizeof(*left), size);
	assert_memory_equal(program.code.items, left, size);
}

static const struct bpf_insn calls_with_a_feature[] = {
	IF_ZERO(6), MARKER(2, 1, 2), CALL(4), JUMP(1), SET(1), CALL(3),
	EXIT,	    SET(2),	     EXIT,    SET(3),  EXIT,
};

static void any_feature_of_a_marker_keeps_its_code(void **state)
{
	assert_leaves(calls_with_a_feature, 2, IF_ZERO(1), CALL(2), CALL(3), EXIT, SET(2), EXIT,
		      SET(3), EXIT);
	assert_leaves(calls_with_a_feature, 1ull << 32, IF_ZERO(1), CALL(2), CALL(3), EXIT, SET(2),
		      EXIT, SET(3), EXIT);
}

static void function_that_only_removed_code_calls_goes_too(void **state)
{
	assert_leaves(calls_with_a_feature, 1, IF_ZERO(1), SET(1), CALL(1), EXIT, SET(3), EXIT);
}

static void records_follow_their_instructions(void **state)
{
	CLEANUP(specialised_free)
	struct specialised program =
		specialise(calls_with_a_feature, ARRAY_SIZE(calls_with_a_feature), 0);
	struct bpf_func_info functions[] = {{0, 100}, {9, 101}, {11, 102}};

	assert_int_equal(specialised_move_records(&program, functions, 3, sizeof(*functions)), 2);
	assert_memory_equal(functions, ((struct bpf_func_info[]){{0, 100}, {4, 102}}),
			    2 * sizeof(*functions));
}

/* Linux 6.1 refuses a loop whose last step back to its start is no jump. */
static void loop_that_closes_without_a_jump_gets_one(void **state)
{
	static const struct bpf_insn loop[] = {JUMP(1), SET(1), IF_ZERO(-2), EXIT};

	assert_leaves(loop, 0, JUMP(2), SET(1), JUMP(0), IF_ZERO(-3), EXIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_feature_of_a_marker_keeps_its_code),
		cmocka_unit_test(function_that_only_removed_code_calls_goes_too),
		cmocka_unit_test(records_follow_their_instructions),
		cmocka_unit_test(loop_that_closes_without_a_jump_gets_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
