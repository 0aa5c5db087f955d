/* Embeds Lua files of this folder, one after the other, as a struct redis_script. */
#pragma once

#include "redis/redis.h"

#define LUA_FILE(name) ".incbin \"user/fleet/lua/" name "\"\n"

/* LUA_SCRIPT(sync_script, LUA_FILE("shares.lua") LUA_FILE("sync.lua")); */
#define LUA_SCRIPT(name, files)                                                                    \
	asm(".pushsection .rodata\n" #name "_source:\n" files ".byte 0\n.popsection");             \
	extern const char name##_source[] __attribute__((visibility("hidden")));                   \
	static const struct redis_script name = {name##_source}
