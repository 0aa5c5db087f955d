#include "datapath/books.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int book_install(struct maps *maps, const struct book *book, struct error *err)
{
	CLEANUP(view_close) struct view view = {0};
	size_t size = book->pages.count * sizeof(union page);
	AUTO_CLOSE int fd =
		size ? rack_make_inner(RACK_BOOKS, (uint32_t)book->pages.count, err) : -1;
	int code;

	if (!size)
		return 0;
	if (fd < 0)
		return fd;
	if ((code = view_open(fd, size, &view, err)))
		return code;
	memcpy(view.data, book->pages.items, size);
	return rack_put(maps, RACK_BOOKS, &(uint32_t){book->id}, &(int){take_descriptor(&fd)}, 1,
			err);
}

const struct file_list *books_find(const struct config *config, uint64_t digest)
{
	for (size_t i = 0; config && i < FILE_LISTS; i++)
		if (config->files[i].digest == digest)
			return &config->files[i];
	return NULL;
}

int books_add_list(struct maps *maps, const struct list *list, struct file_list *result,
		   struct error *err)
{
	struct book book = {.id = FIRST_LIST_BOOK};
	int code;

	while (book.id < BOOK_IDS && maps->racks[RACK_BOOKS].inner_fds[book.id] >= 0)
		book.id++;
	if (book.id == BOOK_IDS)
		return error_set(err, -ENOSPC, "there are too many lists");
	result->digest = list->digest;
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		result->trees[family] = tree_build(&book, family, &list->steps[family]);
	code = book_install(maps, &book, err);
	free(book.pages.items);
	return code;
}

void books_release_unused(struct maps *maps, const struct config *config)
{
	bool used[BOOK_IDS] = {0};

	used[config->book] = true;
	for (size_t i = 0; i < FILE_LISTS; i++)
		used[config->files[i].trees[0].book] |= config->files[i].digest != 0;
	for (uint32_t id = 0; id < BOOK_IDS; id++)
		if (!used[id] && maps->racks[RACK_BOOKS].inner_fds[id] >= 0)
			rack_clear(maps, RACK_BOOKS, id);
}
