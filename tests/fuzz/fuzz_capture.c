/* A capture file, read as `weir suggest` reads it. */
#include "support/fuzz.h"

#include "cli/cmd/capture.h"
#include "suggest/headers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *path = fuzz_write("capture", data, size);
	CLEANUP(capture_close) struct capture *capture = NULL;
	struct capture_packet packet;
	struct error err = {""};
	uint64_t last_ns = 0;

	if (fuzz_check_error(capture_open(path, &capture, &err), &err))
		return 0;
	while (fuzz_check_error(capture_read(capture, &packet, &err), &err) > 0) {
		/* Of the exact size, so that a read past the end shows. */
		AUTO_FREE uint8_t *frame = memory_copy(packet.frame, packet.captured, 1);
		struct headers headers = headers_parse(frame, packet.captured, packet.length);

		require(packet.time_ns >= last_ns && packet.length >= packet.captured, path);
		last_ns = packet.time_ns;
		headers_count_segments(&headers, 1500);
		require(headers.packet.segments && headers.packet.bytes <= packet.length, path);
	}
	return 0;
}
