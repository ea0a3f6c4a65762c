/* In some targets an absent owner is made whole or not at all: a key that has expired must not come
 * back in part. This remembers which may be created, and whose pairs are to be gathered for that.
 * Thread-safe. */
#pragma once

#include "engine/host.h"

typedef struct Owners Owners;

Owners *owners_new(void);
void owners_free(Owners *owners);

/* Once an owner has been seen to exist, its absence means that it has vanished since. */
void owners_mark_seen(Owners *owners, const Entry *entry);
bool owners_was_seen(Owners *owners, const Entry *entry);

/* Once one of its pairs has been left, the others cannot make it whole until it is gathered anew.
 */
void owners_mark_part_left(Owners *owners, const Entry *entry);
bool owners_part_was_left(Owners *owners, const Entry *entry);

/* Asks for all of the owner's pairs to become suspects, as of `origin`. False if that has been done
 * too often of late. */
bool owners_request(Owners *owners, const Entry *entry, double origin);

typedef struct {
    unsigned target;
    User owner;
    double origin;
} OwnerRequest;

/* False if there is none. A request stands until owners_gathered. */
bool owners_next(Owners *owners, OwnerRequest *request);
void owners_gathered(Owners *owners, const OwnerRequest *request);

/* The earliest origin among the requests. */
double owners_oldest(Owners *owners);

/* Forgets how often an owner was gathered, once it is whole. */
void owners_mark_healed(Owners *owners, const Entry *entry);
