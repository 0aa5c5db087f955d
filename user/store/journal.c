#include "store/journal.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

#define MOST_GROWTH	 3
#define LEAST_FULL_BYTES (4u << 20)

/* Both are little-endian. */
struct file_header {
	char magic[4];
	uint32_t version;
};

struct block_header {
	uint32_t size;
	uint32_t size_checksum;
	uint64_t checksum;
};

static struct block_header header_for(const char *contents, size_t size)
{
	uint32_t stored = htole32((uint32_t)size);

	return (struct block_header){stored,
				     htole32((uint32_t)checksum_of(&stored, sizeof(stored))),
				     htole64(contents ? checksum_of(contents, size) : 0)};
}

static void add_block(bytes *out, const bytes *contents)
{
	struct block_header header = header_for(contents->items, contents->count);

	bytes_add(out, &header, sizeof(header));
	bytes_add(out, contents->items, contents->count);
}

static bool is_zeroes(const char *at, const char *end)
{
	while (at < end && !*at)
		at++;
	return at == end;
}

enum block_state {
	BLOCK_WHOLE,
	BLOCK_TORN, /* the file ends in it, or has only zeroes from somewhere in its header on */
	BLOCK_DAMAGED,
};

static enum block_state next_block(struct reader *file, struct reader *block)
{
	struct block_header header;
	size_t size;

	reader_take(file, &header, sizeof(header));
	size = le32toh(header.size);
	if (file->failed)
		return BLOCK_TORN;
	if (header.size_checksum != header_for(NULL, size).size_checksum)
		return is_zeroes(file->at, file->end) ? BLOCK_TORN : BLOCK_DAMAGED;
	if (size > (size_t)(file->end - file->at))
		return BLOCK_TORN;
	*block = (struct reader){.at = file->at, .end = file->at + size};
	file->at += size;
	if (header.checksum == header_for(block->at, size).checksum)
		return BLOCK_WHOLE;
	return reader_has_more(file) ? BLOCK_DAMAGED : BLOCK_TORN;
}

int journal_read(struct journal *journal, void (*take)(void *context, struct reader *block),
		 void *context, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s", journal->folder ?: "", journal->name);
	CLEANUP(bytes_free) bytes contents = {0};
	enum block_state state = BLOCK_WHOLE;
	struct reader file, block;
	struct file_header header;
	int code = journal->folder ? bytes_read_file(&contents, path, SIZE_MAX) : -ENOENT;

	if (code)
		return code == -ENOENT || code == -ENOTDIR
			       ? 0
			       : error_system(err, code, "cannot read %s", path);
	file = (struct reader){.at = contents.items, .end = contents.items + contents.count};
	reader_take(&file, &header, sizeof(header));
	if (memcmp(header.magic, STORE_MAGIC, sizeof(header.magic)) != 0)
		return store_damaged(journal->folder, journal->name, err);
	if ((code = store_check_version(journal->folder, journal->name, le32toh(header.version),
					err)))
		return code;
	while (reader_has_more(&file) && (state = next_block(&file, &block)) == BLOCK_WHOLE) {
		journal->first_bytes = journal->first_bytes ?: (size_t)(file.at - contents.items);
		take(context, &block);
		if (block.failed)
			return store_damaged(journal->folder, journal->name, err);
	}
	/* The first block came with the file, in one step. */
	if (state == BLOCK_DAMAGED || !journal->first_bytes)
		return store_damaged(journal->folder, journal->name, err);
	journal->file_bytes = contents.count;
	journal->is_appendable = state == BLOCK_WHOLE;
	return 0;
}

void journal_set_aside(struct journal *journal)
{
	AUTO_FREE char *path = memory_format("%s/%s", journal->folder, journal->name);
	AUTO_FREE char *aside =
		memory_format("%s.aside-%" PRIu64, path, (uint64_t)(utc_ns() / NS_PER_MS));

	rename(path, aside);
	journal->is_stale = true;
}

static bool append(struct journal *journal)
{
	AUTO_FREE char *path = memory_format("%s/%s", journal->folder, journal->name);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	CLEANUP(bytes_free) bytes block = {0};

	add_block(&block, &journal->pending);
	journal->file_bytes += block.count;
	return fd >= 0 && write(fd, block.items, block.count) == (ssize_t)block.count &&
	       !fdatasync(fd);
}

/* No file is needed to hold nothing, so the last removal works on a full disk. */
static int rewrite(struct journal *journal, const bytes *records, struct error *err)
{
	const struct file_header header = {STORE_MAGIC, htole32(STORE_VERSION)};
	CLEANUP(bytes_free) bytes contents = {0};

	if (!records->count)
		return store_remove(journal->folder, journal->name, err);
	bytes_add(&contents, &header, sizeof(header));
	add_block(&contents, records);
	journal->first_bytes = journal->file_bytes = contents.count;
	return store_stage(journal->folder, journal->name, &contents, err)
		       ?: store_publish(journal->folder, journal->name, err);
}

int journal_sync(struct journal *journal, void (*put_all)(void *context, bytes *out), void *context,
		 struct error *err)
{
	size_t full_bytes = MAX(MOST_GROWTH * journal->first_bytes, LEAST_FULL_BYTES);
	CLEANUP(bytes_free) bytes records = {0};
	bool is_done = !journal->folder || (!journal->pending.count && !journal->is_stale);
	int code;

	if (!is_done && journal->is_appendable && !journal->is_stale &&
	    journal->file_bytes + journal->pending.count <= full_bytes)
		is_done = append(journal);
	bytes_free(&journal->pending);
	if (is_done)
		return 0;
	put_all(context, &records);
	code = rewrite(journal, &records, err);
	journal->is_stale = code != 0;
	journal->is_appendable = records.count > 0;
	return code;
}
