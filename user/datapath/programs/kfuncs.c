#include "datapath/programs/kfuncs.h"

#include <errno.h>
#include <pthread.h>

#include <bpf/btf.h>

#include "weir/challenge.h"

static int assign_request_id;

static void look_up(void)
{
	struct btf *kernel = btf__load_vmlinux_btf();

	if (kernel)
		assign_request_id =
			btf__find_by_name_kind(kernel, "bpf_sk_assign_tcp_reqsk", BTF_KIND_FUNC);
	btf__free(kernel);
}

bool kfuncs_can_assign_request(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, look_up);
	return assign_request_id > 0;
}

void kfuncs_link(struct bpf_insn *code, size_t count)
{
	for (struct bpf_insn *insn = code; insn < code + count; insn++) {
		if (insn->code != (BPF_JMP | BPF_CALL) || insn->src_reg ||
		    insn->imm != ASSIGN_REQUEST_MARKER)
			continue;
		if (kfuncs_can_assign_request())
			*insn = (struct bpf_insn){BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_KFUNC_CALL, 0,
						  assign_request_id};
		else
			*insn = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K,
						  .imm = -ENOSYS};
	}
}
