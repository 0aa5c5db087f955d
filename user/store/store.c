#include "store/store.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Little-endian. */
struct header {
	char magic[4];
	uint32_t version;
	uint64_t checksum; /* of all that follows */
};

static int sync_folder(const char *folder)
{
	AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) ? -errno : 0;
}

static int make_folder(const char *folder, mode_t mode)
{
	AUTO_FREE char *copy = memory_format("%s", folder);

	if (mkdir(folder, mode))
		return errno == EEXIST ? 0 : -errno;
	return sync_folder(dirname(copy));
}

static int write_file(const char *path, const bytes *contents)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		return -errno;
	for (size_t done = 0; done < contents->count;) {
		ssize_t size = write(fd, contents->items + done, contents->count - done);

		if (size < 0)
			return -errno;
		done += (size_t)size;
	}
	return fsync(fd) ? -errno : 0;
}

int store_stage(const char *folder, const char *name, const bytes *contents, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s" STAGED_SUFFIX, folder, name);
	AUTO_FREE char *copy = memory_format("%s", folder);
	int code;

	if (!(code = make_folder(dirname(copy), 0755)) && !(code = make_folder(folder, 0700)) &&
	    !(code = write_file(path, contents)))
		return 0;
	unlink(path);
	return error_system(err, code, "cannot write %s/%s", folder, name);
}

int store_publish(const char *folder, const char *name, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);
	AUTO_FREE char *staged = memory_format("%s" STAGED_SUFFIX, path);
	int code = rename(staged, path) ? -errno : sync_folder(folder);

	if (!code)
		return 0;
	unlink(staged);
	return error_system(err, code, "cannot write %s", path);
}

void store_discard(const char *folder, const char *name)
{
	AUTO_FREE char *path = memory_format("%s/%s" STAGED_SUFFIX, folder, name);

	unlink(path);
}

int store_remove(const char *folder, const char *name, struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);
	int code;

	if (access(path, F_OK))
		return 0;
	code = unlink(path) ? -errno : sync_folder(folder);
	return code ? error_system(err, code, "cannot remove %s", path) : 0;
}

void store_remove_unneeded(const char *folder, const char *pattern,
			   bool (*is_needed)(const char *name, const void *context),
			   const void *context)
{
	DIR *entries = opendir(folder);

	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (!fnmatch(pattern, entry->d_name, 0) &&
		    !(is_needed && is_needed(entry->d_name, context)))
			unlinkat(dirfd(entries), entry->d_name, 0);
	closedir(entries);
}

bytes store_begin(void)
{
	bytes contents = {0};

	bytes_add(&contents, &(struct header){0}, sizeof(struct header));
	return contents;
}

static uint64_t checksum_of_body(const bytes *contents)
{
	return checksum_of(contents->items + sizeof(struct header),
			   contents->count - sizeof(struct header));
}

int store_write(const char *folder, const char *name, bytes *contents, struct error *err)
{
	struct header header = {STORE_MAGIC, htole32(STORE_VERSION),
				htole64(checksum_of_body(contents))};
	int code;

	memcpy(contents->items, &header, sizeof(header));
	code = store_stage(folder, name, contents, err);
	return code ? code : store_publish(folder, name, err);
}

int store_damaged(const char *folder, const char *name, struct error *err)
{
	return error_set(err, -EBADMSG, "%s/%s is damaged", folder, name);
}

int store_check_version(const char *folder, const char *name, uint64_t version, struct error *err)
{
	if (version > STORE_VERSION)
		return error_set(err, -EPROTO,
				 "%s/%s has format version %" PRIu64
				 ", from a newer weir; this one reads up to version %d",
				 folder, name, version, STORE_VERSION);
	return version ? 0 : store_damaged(folder, name, err);
}

int store_read(const char *folder, const char *name, bytes *contents, struct reader *reader,
	       struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);
	int code = bytes_read_file(contents, path, SIZE_MAX);
	struct header header;

	if (code)
		return error_system(err, code, "cannot read %s", path);
	*reader = (struct reader){.at = contents->items, .end = contents->items + contents->count};
	reader_take(reader, &header, sizeof(header));
	if (memcmp(header.magic, STORE_MAGIC, sizeof(header.magic)) != 0)
		return store_damaged(folder, name, err);
	if ((code = store_check_version(folder, name, le32toh(header.version), err)))
		return code;
	return le64toh(header.checksum) == checksum_of_body(contents)
		       ? 0
		       : store_damaged(folder, name, err);
}
