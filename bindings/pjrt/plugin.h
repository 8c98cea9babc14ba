/* frit as a PJRT plugin, on the public API.
 *
 * A client has one device with one kind of memory, so one object stands for the client, the device,
 * its description and the memory. A call returns once its work is done, or on a GPU queued, so
 * every event is ready at once. Each file fills in its own part of the table. */
#ifndef FRIT_PJRT_PLUGIN_H
#define FRIT_PJRT_PLUGIN_H

#include "protocol.h"

#include <frit/frit.h>

struct Client {
    Client *self;       /* a list of one */
    const char *device; /* frit's name for it */
    bool is_cpu;
    frit_callback host;
};

struct Buffer {
    Client *client;
    frit_dtype dtype;
    frit_shape shape;
    /* These change under the lock. While memory is lent, a second handle keeps it as it is. */
    frit_buffer *_Atomic contents; /* NULL once it is deleted or donated */
    frit_buffer *lent;
    const void *address;
    int loans;
};

/* ---- table.c ---- */

Failure *failure_new(FailureCode code, const char *message);
/* The thread's latest error of frit's. */
Failure *latest_failure(void);
void *ready_event(void);

/* Answers that many entries share. */
Failure *give_nothing(void *arguments);
Failure *give_text(Query *query, const char *text);
Failure *give_clients(Query *query, const Client *client);

/* ---- client.c, buffer.c and executable.c ---- */

void add_client_entries(Entry **entries);
void add_buffer_entries(Entry **entries);
void add_executable_entries(Entry **entries);

/* The protocol's number for a type. */
int element_type_of(frit_dtype dtype);
/* Takes the handle, also if it fails. */
Buffer *buffer_wrap(Client *client, frit_buffer *contents);
void buffer_destroy(Buffer *buffer);

void lock_buffers(void);
void unlock_buffers(void);
Failure *refuse_deleted(void);

#endif
