/* The tables of multiples and time units that units.c and units_format.c share. */
#pragma once

#include "policy/values/units.h"

__extension__ typedef unsigned __int128 wide;

struct fraction {
	wide top;
	wide bottom;
};

static const struct multiple {
	const char *name;
	const char *for_bytes;
	uint64_t factor;
} multiples[] = {
	{"", "", 1},
	{"k", "K", 1000},
	{"m", "M", 1000000},
	{"g", "G", 1000000000},
	{"t", "T", 1000000000000},
	{"ki", "Ki", 1ULL << 10},
	{"mi", "Mi", 1ULL << 20},
	{"gi", "Gi", 1ULL << 30},
	{"ti", "Ti", 1ULL << 40},
};

/* Longest first. The first name of each is the one that is written. */
static const struct {
	const char *names[6];
	uint64_t length_ns;
} time_units[] = {
	{{"week", "w", "weeks"}, 7 * NS_PER_DAY},
	{{"day", "d", "days"}, NS_PER_DAY},
	{{"hour", "h", "hr", "hrs", "hours"}, 3600 * NS_PER_SECOND},
	{{"min", "m", "mins", "minute", "minutes"}, 60 * NS_PER_SECOND},
	{{"s", "sec", "secs", "second", "seconds"}, NS_PER_SECOND},
	{{"ms", "msec", "millisecond", "milliseconds"}, 1000000},
	{{"us", "usec"}, 1000},
	{{"ns", "nsec"}, 1},
};

static inline uint64_t stretch_of(const struct rate *rate)
{
	return rate->stretch ? rate->stretch : 1;
}
