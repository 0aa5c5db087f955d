#include "redis/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sandbox.h"
#include "policy/text.h"

int redis_secret_read_file(const char *kind, const char *path, struct redis_secret *secret,
			   struct error *err)
{
	char *text = secret->text;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	ssize_t size = fd < 0 ? -1 : read(fd, text, REDIS_SECRET_MAX + 1);
	size_t start, length;

	if (size < 0)
		return sandbox_advise_access(
			err, error_system(err, -errno, "cannot read the %s file %s", kind, path),
			SANDBOX_READ_ANY_FILE);
	if (size > REDIS_SECRET_MAX)
		return error_set(err, -EINVAL,
				 "the %s file %s is larger than the limit of %d bytes", kind, path,
				 REDIS_SECRET_MAX);
	if (strlen(text) != (size_t)size)
		return error_set(err, -EINVAL, "the %s file %s has NUL bytes; save it as UTF-8",
				 kind, path);
	start = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
	start += strspn(text + start, "\r\n");
	length = strcspn(text + start, "\r\n");
	if (!length || text[start + length + strspn(text + start + length, " \t\r\n")])
		return error_set(err, -EINVAL, "the %s file %s must have one line, and has %s",
				 kind, path, length ? "more" : "none");
	memmove(text, text + start, length);
	text[length] = '\0';
	return 0;
}

static int read_variable(const char *name, char *text, struct error *err)
{
	const char *value = getenv(name);

	if (!value || !*value)
		return sandbox_advise(err,
				      error_set(err, -ENOENT,
						"the password's variable %s is not set in the "
						"controller's environment",
						name),
				      SANDBOX_SET_VARIABLES);
	if (strlen(value) > REDIS_SECRET_MAX)
		return error_set(err, -EINVAL, "the password is longer than the limit of %d bytes",
				 REDIS_SECRET_MAX);
	memcpy(text, value, strlen(value) + 1);
	return 0;
}

int redis_secret_read(const struct redis_login *login, struct redis_secret *secret,
		      struct error *err)
{
	redis_secret_wipe(secret);
	if (login->password_file)
		return redis_secret_read_file("password", login->password_file, secret, err);
	return login->password_env ? read_variable(login->password_env, secret->text, err) : 0;
}

void redis_secret_wipe(struct redis_secret *secret)
{
	explicit_bzero(secret, sizeof(*secret));
}
