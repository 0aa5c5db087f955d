/*
 * Linked into every program by scripts/sanitize. Options in the environment would not reach what a
 * test runs through sudo, and a test may never look at a controller's stderr or exit status.
 */
const char *__asan_default_options(void)
{
	return "log_path=/run/weir-sanitizers/report:log_exe_name=1:exitcode=86";
}

const char *__ubsan_default_options(void)
{
	return "log_path=/run/weir-sanitizers/report:print_stacktrace=1:exitcode=86";
}
