/*
 * What one rule limited during an episode, in fixed memory: its target, its sources, its
 * signatures, and a few whole samples. Needs no kernel.
 */
#pragma once

#include <stdint.h>

#include <jansson.h>

#include "weir/state.h"

#define EVIDENCE_FRAMES	    64
#define EVIDENCE_SOURCES    10
#define EVIDENCE_SIGNATURES 32

struct evidence;

struct evidence *evidence_open(void);

/* Takes NULL too. */
void evidence_close(struct evidence *evidence);

void evidence_add(struct evidence *evidence, const struct sample_record *sample);

/* Keeps those that are new among the "signatures" of an adaptive_report(). */
void evidence_add_signatures(struct evidence *evidence, const json_t *signatures);

/*
 * {target, sources, signatures, samples, frames}, as in docs/json.md. `limited` is how many packets
 * the samples stand for, and a time on the boot clock plus `utc_offset_ns` is UTC.
 */
json_t *evidence_report(const struct evidence *evidence, uint64_t limited, uint64_t utc_offset_ns);
