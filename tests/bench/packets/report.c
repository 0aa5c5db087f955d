#include "report.h"

const struct named_load loads[LOAD_COUNT] = {
	{"one source", 1}, {"65,536 sources", 65536}, {"spoofed", SPOOFED}};

/* In the format of tests/bench/figures.py. */
void report_figures(const struct options *options, const char *row, int cores,
		    const struct figures of[2])
{
	FILE *file = options->figures;

	if (!file)
		return;
	for (int i = 0; i < 2; i++) {
		AUTO_FREE char *start =
			memory_format("%s\t%s\t%s", row, cores == 1 ? "1 core" : "2 cores",
				      i ? "second" : "first");

		fprintf(file, "%s\t%.1f\tns\n", start, of[i].cost_ns);
		if (of[i].table_bytes)
			fprintf(file, "%s\t%.0f\tbytes\n", start, of[i].table_bytes);
	}
	fflush(file);
}
