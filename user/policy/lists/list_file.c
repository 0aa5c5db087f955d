#include "policy/lists/list_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory_room.h"
#include "base/sandbox.h"
#include "policy/lists/list_json.h"
#include "policy/lists/list_line.h"
#include "policy/text.h"
#include "policy/values/path.h"

#define MEMORY_CHECK_ENTRIES 32768

/* Scattered single addresses cost the most: 145 and 255 bytes of address space were measured. */
#define IPV4_ENTRY_BYTES 160
#define IPV6_ENTRY_BYTES 280

#define MAX_INPUT_BYTES (256u << 20)

#define PROGRESS_LINES 65536
#define READING_SHARE  0.9 /* of the progress; sorting is the rest */

/* A title, column names and units. More rows of words would be entries, such as host names. */
#define MAX_HEADER_ROWS 3

struct list_file {
	struct list_reading *reading;
	const char *path;
	FILE *stream;
	uint8_t tag;

	uint64_t line;
	char text[LIST_MAX_LINE + 1];
	struct list_layout layout;
	uint64_t first_entry_line; /* 0 before it */
	bool has_comment;
	uint64_t records; /* since the last metadata */
	unsigned int header_rows;
	uint64_t header_line; /* the last of them */
	struct error header_error;
};

static const struct {
	const char *start;
	const char *cause;
} formats[] = {
	{"\x1f\x8b", "compressed with gzip; unpack it first"},
	{"\xfd\x37zXZ", "compressed with xz; unpack it first"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
	{"BZh9", "compressed with bzip2; unpack it first"},
	{"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"},
	{"\xff\xfe", "UTF-16 text; save it as UTF-8"},
	{"\xfe\xff", "UTF-16 text; save it as UTF-8"},
};

int list_file_measure(struct list_reading *reading, const char *path, struct error *err)
{
	struct stat status;
	int code = path_stat_regular(path, &status, err);

	if (code)
		return code;
	reading->total_bytes += (uint64_t)status.st_size;
	return 0;
}

static int check_format(FILE *stream, struct error *err)
{
	char start[8] = "";

	if (pread(fileno(stream), start, sizeof(start) - 1, 0) < 0)
		return error_system(err, -errno, "cannot read it");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strncmp(start, formats[i].start, strlen(formats[i].start)))
			return error_set(err, -EINVAL, "the file is %s", formats[i].cause);
	return 0;
}

/* Returns 1 for a line, which ends with LF, CRLF, CR or the file, and 0 when there is none. */
static int read_line(struct list_file *file, struct error *err)
{
	size_t size = 0;
	int next;

	while ((next = getc_unlocked(file->stream)) != EOF && next != '\n' && next != '\r') {
		if (!next)
			return error_set(
				err, -EINVAL,
				"there is a NUL byte, so the file is damaged, binary or UTF-16");
		if (size == LIST_MAX_LINE)
			return error_set(err, -EINVAL,
					 "the line is longer than the limit of %d bytes; a list "
					 "has one entry on each line",
					 LIST_MAX_LINE);
		file->text[size++] = (char)next;
	}
	if (next == EOF && ferror(file->stream))
		return error_system(err, -errno, "cannot read it");
	if (next == '\r') {
		int after = getc_unlocked(file->stream);

		if (after != '\n')
			ungetc(after, file->stream);
	}
	file->text[size] = '\0';
	file->reading->bytes += size + 1;
	return size || next != EOF;
}

/* For all that has yet to be made of the entries so far: steps, a stored copy and a tree. */
static int check_memory(const struct list_reading *reading, struct error *err)
{
	/* Those that come before the next check may all be IPv6. */
	uint64_t ipv6 = reading->spans[FAMILY_IPV6].count + MEMORY_CHECK_ENTRIES;

	return memory_check_room(reading->spans[FAMILY_IPV4].count * IPV4_ENTRY_BYTES +
					 ipv6 * IPV6_ENTRY_BYTES,
				 err);
}

static int add_entry(struct list_file *file, const struct list_line *line, struct error *err)
{
	struct list_reading *reading = file->reading;

	if (reading->entries == LIST_MAX_ENTRIES)
		return error_set(err, -EINVAL, "there are more entries than the limit of %d",
				 LIST_MAX_ENTRIES);
	if (++reading->entries % MEMORY_CHECK_ENTRIES == 0 && !reading->prefixes &&
	    check_memory(reading, err))
		return -ENOMEM;
	file->first_entry_line = file->first_entry_line ?: file->line;
	file->records += line->kind == LINE_RECORD;
	if (reading->prefixes)
		span_to_prefixes(&line->span, reading->prefixes);
	else
		spans_add(&reading->spans[line->span.family], &line->span, file->tag);
	return 0;
}

static int check_metadata(struct list_file *file, int64_t records, struct error *err)
{
	if (records >= 0 && (uint64_t)records != file->records)
		return error_set(err, -EINVAL,
				 "the metadata counts %" PRId64 " records, but there are %" PRIu64
				 "; the download was cut short or changed",
				 records, file->records);
	file->records = 0;
	file->has_comment = true;
	return 0;
}

/* `err` says why the line is no entry. A bare word could be a host, so each row is logged. */
static int skip_header(struct list_file *file, const struct error *err)
{
	if (file->first_entry_line || ++file->header_rows > MAX_HEADER_ROWS)
		return -EINVAL;
	file->header_line = file->line;
	file->header_error = *err;
	list_columns_read_header(&file->layout.columns, file->text);
	if (file->reading->headers)
		lines_add(file->reading->headers, "%s:%" PRIu64 ": %s", text_show(file->path).text,
			  file->line, text_quote(file->text).text);
	return 0;
}

static int use_line(struct list_file *file, struct error *err)
{
	struct list_line line;

	if (list_line_parse(&file->layout, file->text, &line, err))
		return -EINVAL;
	switch (line.kind) {
	case LINE_BLANK:
		break;
	case LINE_COMMENT:
		file->has_comment = true;
		break;
	case LINE_WORDS:
		return skip_header(file, err);
	case LINE_ENTRY:
	case LINE_RECORD:
		return add_entry(file, &line, err);
	case LINE_METADATA:
		return check_metadata(file, line.records, err);
	}
	return 0;
}

/* "Not Found" or nothing at all is what a failed download leaves, and must not empty a list. */
static int check_end(struct list_file *file, struct error *err)
{
	if (file->first_entry_line) {
		file->line = file->first_entry_line;
		return list_columns_check(&file->layout.columns, err);
	}
	if (file->layout.export.format == EXPORT_TOR)
		return error_set(err, -EINVAL,
				 "there is no ExitAddress row; the download was cut short");
	if (file->has_comment && !file->header_line)
		return 0;
	file->line = MAX(file->header_line, 1);
	if (file->header_line)
		return error_set(err, -EINVAL, "%s, and no entry follows it",
				 file->header_error.text);
	return error_set(err, -EINVAL,
			 "the file is empty, as after a failed download; for an empty list, put a "
			 "# comment in it");
}

static void report(const struct list_reading *reading)
{
	double fraction =
		(double)reading->bytes / (double)MAX(reading->total_bytes, reading->bytes);

	if (reading->progress)
		reading->progress(reading->context, reading->entries, READING_SHARE * fraction);
}

static int read_lines(struct list_file *file, struct error *err)
{
	int result = check_format(file->stream, err);

	if (result)
		return result;
	for (; (result = read_line(file, err)) > 0; file->line++) {
		if (use_line(file, err))
			return -EINVAL;
		if (file->line % PROGRESS_LINES == 0)
			report(file->reading);
	}
	return result ? result : check_end(file, err);
}

static bool is_json_document(struct list_file *file)
{
	ssize_t size = pread(fileno(file->stream), file->text, LIST_MAX_LINE, 0);

	file->text[MAX(size, 0)] = '\0';
	return list_json_is_document(file->text);
}

static int read_json_document(struct list_file *file, struct error *err)
{
	struct shown name = text_show(file->path);
	span_list spans = {0};
	int result = list_json_read(file->stream, name.text, &spans, err);

	for (size_t i = 0; !result && i < spans.count; i++)
		if ((result = add_entry(file, &(struct list_line){LINE_ENTRY, spans.items[i], 0},
					err)))
			error_wrap(err, result, "%s", name.text);
	free(spans.items);
	file->reading->bytes += (uint64_t)MAX(ftell(file->stream), 0);
	return result;
}

static int read_file(struct list_file *file, struct error *err)
{
	int result;

	if (is_json_document(file))
		return read_json_document(file, err);
	result = read_lines(file, err);
	return result ? error_wrap(err, result, "%s:%" PRIu64, text_show(file->path).text,
				   file->line)
		      : 0;
}

int list_file_read(struct list_reading *reading, const char *path, uint8_t tag, struct error *err)
{
	/* Not blocking, in case a pipe has taken the file's place since it was measured. */
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	AUTO_FCLOSE FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");

	if (!stream)
		return sandbox_advise_access(err,
					     error_system(err, -errno, "%s", text_show(path).text),
					     SANDBOX_READ_ANY_FILE);
	take_descriptor(&fd);
	return read_file(
		&(struct list_file){
			.reading = reading, .path = path, .stream = stream, .tag = tag, .line = 1},
		err);
}

/* By way of a file in memory, since telling the format needs a look at the start. */
int list_input_read(struct list_reading *reading, struct error *err)
{
	static const char name[] = "(standard input)";
	AUTO_FCLOSE FILE *copy = fdopen(memfd_create("list", MFD_CLOEXEC), "w+");
	size_t size, total = 0;
	char part[BUFSIZ];

	while (copy && (size = fread(part, 1, sizeof(part), stdin)) && fwrite(part, size, 1, copy))
		if ((total += size) > MAX_INPUT_BYTES)
			return error_set(err, -E2BIG, "%s is over %u MiB", name,
					 MAX_INPUT_BYTES >> 20);
	if (!copy || ferror(stdin) || ferror(copy) || fseek(copy, 0, SEEK_SET))
		return error_system(err, -errno, "cannot read %s", name);
	return read_file(
		&(struct list_file){.reading = reading, .path = name, .stream = copy, .line = 1},
		err);
}
