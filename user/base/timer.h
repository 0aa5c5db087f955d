/* libevent's timers, in milliseconds. */
#pragma once

#include <stdint.h>

#include <event2/event.h>

static inline void timer_start(struct event *timer, uint64_t delay_ms)
{
	struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};

	/* Else the delay would count from the start of this turn of the loop. */
	event_base_update_cache_time(event_get_base(timer));
	evtimer_add(timer, &delay);
}
