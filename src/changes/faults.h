/* What can keep a change out of the binary log, or make it unreadable there. The watch starts with
 * these checks, and doctor reports them. */
#pragma once

#include "truth/schema.h"

typedef enum {
    FAULT_BLIND,      /* ordinary changes leave no trace, so the watch refuses to run */
    FAULT_UNREADABLE, /* they leave a trace that cannot be read, which is a gap */
    FAULT_PARTIAL,    /* some leave no trace, and wait for a full run */
} FaultKind;

typedef struct {
    FaultKind kind;
    char *message;
    char *fix; /* a statement, or NULL */
} Fault;

/* An array of Fault. */
GArray *faults_new(void);

/* The tables whose changes matter, as PairTable: the truth's, then the targets'. */
GPtrArray *faults_sources(const Schema *schema);

/* Adds those of the server's settings and, with a `schema`, what it does not log of that. */
bool faults_of_server(Db *db, const Schema *schema, GArray *faults, GError **error);

/* Adds those of one table and its section. None is FAULT_BLIND. */
bool faults_of_source(Db *db, const PairTable *source, GArray *faults, GError **error);
