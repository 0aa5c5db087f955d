#include "policy/builtin.h"

#include <errno.h>
#include <string.h>

asm(".pushsection .rodata\n"
    "builtin_yaml:\n"
    ".incbin \"packaging/builtin.yaml\"\n"
    ".byte 0\n"
    ".popsection");
extern const char builtin_yaml[] __attribute__((visibility("hidden")));

int builtin_add_keys(struct document *document, struct node *top, struct fault *fault)
{
	const struct node *root;

	if (document_read(document, builtin_yaml, strlen(builtin_yaml), &root, fault))
		return -EINVAL;
	for (size_t i = 0; i < root->children.count; i++)
		*vector_add(&top->children) = root->children.items[i];
	return 0;
}
