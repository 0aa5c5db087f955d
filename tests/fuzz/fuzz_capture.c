/* A capture file, read as `weir suggest` reads it. */
#include "support/fuzz.h"

#include "capture/capture.h"
#include "datapath/offline.h"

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
		struct parsed_frame headers =
			offline_parse(frame, packet.captured, packet.length, 1500);

		require(packet.time_ns >= last_ns && packet.length >= packet.captured, path);
		last_ns = packet.time_ns;
		require(headers.packet.segments, path);
		if (headers.kind == PARSED_IP && packet.number % 2)
			offline_send(&headers.packet, packet.time_ns);
		else if (headers.kind == PARSED_IP)
			offline_receive(&headers.packet, packet.time_ns);
	}
	return 0;
}
