/* The part of version 0.104 of PJRT's C interface that frit answers.
 *
 * A plugin is a table of functions. Each takes one struct, which holds its arguments and has room
 * for its results, and returns an error or NULL. A caller of a later version has longer structs, so
 * those here end at the last field that frit uses. */
#ifndef FRIT_PJRT_PROTOCOL_H
#define FRIT_PJRT_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PROTOCOL_MAJOR = 0, PROTOCOL_MINOR = 104 };

/* A plugin defines these as it likes. */
typedef struct Failure Failure;
typedef struct Client Client;
typedef struct Buffer Buffer;
typedef struct Executable Executable;

typedef enum FailureCode {
    CODE_CANCELLED = 1,
    CODE_INVALID_ARGUMENT = 3,
    CODE_RESOURCE_EXHAUSTED = 8,
    CODE_UNIMPLEMENTED = 12,
    CODE_INTERNAL = 13,
} FailureCode;

/* How every struct starts. */
typedef struct Header {
    size_t size;
    void *extensions;
} Header;

/* An array, or a string that need not be terminated. */
typedef struct List {
    const void *items;
    size_t count;
} List;

typedef struct NamedValue {
    Header header;
    List name;
    enum { VALUE_STRING, VALUE_INTEGER, VALUE_INTEGERS } kind;
    union {
        const void *items;
        int64_t integer;
    };
    size_t count;
} NamedValue;

/* Most functions take one object, and give at most one thing. */
typedef struct Query {
    Header header;
    void *subject;
    union {
        bool truth;
        int number;
        size_t size;
        void *object;
        List list;
        struct {
            size_t count;
            const void *items, *lengths;
        } lists; /* `lengths` is absent from some */
    };
} Query;

typedef struct PluginAttributes {
    Header header;
    List attributes;
} PluginAttributes;

typedef struct OnReady {
    Header header;
    void *event;
    void (*callback)(Failure *failure, void *user);
    void *user;
} OnReady;

typedef struct CreateClient {
    Header header;
    List options;
    void *key_value_store[4];
    Client *client;
} CreateClient;

typedef struct LookUpDevice {
    Header header;
    Client *client;
    int id;
    void *device;
} LookUpDevice;

typedef struct AssignDevices {
    Header header;
    Client *client;
    int replicas, partitions;
    size_t room;
    int *ids;
} AssignDevices;

typedef struct DeviceAttributes {
    Header header;
    void *device;
    List attributes;
    void *owner;
    void (*release)(void *owner);
} DeviceAttributes;

typedef struct Statistic {
    int64_t value;
    bool is_set;
} Statistic;

typedef struct MemoryStatistics {
    Header header;
    void *device;
    int64_t in_use;
    Statistic peak, allocations, largest_allocation, limit, reserved, peak_reserved,
        reservable_limit, largest_free_block, pool, peak_pool;
} MemoryStatistics;

typedef struct Layout {
    Header header;
    union {
        struct {
            Header header;
            List minor_to_major;
            const void *tile_extents, *tile_ranks;
            size_t tile_count;
        } tiled;
        struct {
            Header header;
            List bytes;
        } strided;
    };
    enum { LAYOUT_TILED, LAYOUT_STRIDED } kind;
} Layout;

typedef struct FromHost {
    Header header;
    Client *client;
    const void *data;
    int element_type;
    List extents, strides;
    int lifetime; /* of the data */
    void *device, *memory;
    Layout *layout;
    void *done;
    Buffer *buffer;
} FromHost;

typedef struct ToHost {
    Header header;
    Buffer *buffer;
    const Layout *layout;
    void *data; /* NULL to ask for the size */
    size_t size;
    void *done;
} ToHost;

typedef struct BufferLayout {
    Header header;
    Buffer *buffer;
    Layout layout;
} BufferLayout;

typedef struct CopyBuffer {
    Header header;
    Buffer *buffer;
    void *destination;
    Buffer *copy;
} CopyBuffer;

typedef struct Source {
    Header header;
    List code, format;
} Source;

typedef struct Compile {
    Header header;
    Client *client;
    const Source *source;
    List options;
    Executable *executable;
} Compile;

/* Bytes that the caller releases. */
typedef struct Serialised {
    Header header;
    void *subject;
    List bytes;
    void *owner;
    void (*release)(void *owner);
} Serialised;

typedef struct CompiledMemory {
    Header header;
    Executable *executable;
    struct {
        int64_t code, arguments, results, aliased, temporaries;
    } device, host;
    int64_t peak;
} CompiledMemory;

typedef struct ExecuteOptions {
    Header header;
    void *send_callbacks, *receive_callbacks;
    size_t send_count, receive_count;
    int launch;
    List kept; /* the int64 positions of arguments that must not be donated */
} ExecuteOptions;

/* The outer lists have an entry for each device. */
typedef struct Execute {
    Header header;
    Executable *executable;
    const ExecuteOptions *options;
    Buffer *const *const *arguments;
    size_t device_count, argument_count;
    Buffer **const *results;
    void **done; /* or NULL */
} Execute;

typedef Failure *Entry(void *arguments);

/* Places in the table. */
enum {
    ERROR_DESTROY,
    ERROR_MESSAGE,
    ERROR_GET_CODE,
    PLUGIN_INITIALIZE,
    PLUGIN_ATTRIBUTES,
    EVENT_DESTROY,
    EVENT_IS_READY,
    EVENT_ERROR,
    EVENT_AWAIT,
    EVENT_ON_READY,
    CLIENT_CREATE,
    CLIENT_DESTROY,
    CLIENT_PLATFORM_NAME,
    CLIENT_PROCESS_INDEX,
    CLIENT_PLATFORM_VERSION,
    CLIENT_DEVICES,
    CLIENT_ADDRESSABLE_DEVICES,
    CLIENT_LOOKUP_DEVICE,
    CLIENT_LOOKUP_ADDRESSABLE_DEVICE,
    CLIENT_ADDRESSABLE_MEMORIES,
    CLIENT_COMPILE,
    CLIENT_DEFAULT_DEVICE_ASSIGNMENT,
    CLIENT_BUFFER_FROM_HOST_BUFFER,
    DESCRIPTION_ID,
    DESCRIPTION_PROCESS_INDEX,
    DESCRIPTION_ATTRIBUTES,
    DESCRIPTION_KIND,
    DESCRIPTION_DEBUG_STRING,
    DESCRIPTION_TO_STRING,
    DEVICE_GET_DESCRIPTION,
    DEVICE_IS_ADDRESSABLE,
    DEVICE_LOCAL_HARDWARE_ID,
    DEVICE_ADDRESSABLE_MEMORIES,
    DEVICE_DEFAULT_MEMORY,
    DEVICE_MEMORY_STATS,
    MEMORY_ID,
    MEMORY_KIND,
    MEMORY_DEBUG_STRING,
    MEMORY_TO_STRING,
    MEMORY_ADDRESSABLE_BY_DEVICES,
    EXECUTABLE_DESTROY,
    EXECUTABLE_NAME,
    EXECUTABLE_NUM_REPLICAS,
    EXECUTABLE_NUM_PARTITIONS,
    EXECUTABLE_NUM_OUTPUTS,
    EXECUTABLE_OUTPUT_MEMORY_KINDS = 47,
    LOADED_DESTROY = 50,
    LOADED_GET_EXECUTABLE,
    LOADED_ADDRESSABLE_DEVICES,
    LOADED_DELETE,
    LOADED_IS_DELETED,
    LOADED_EXECUTE,
    BUFFER_DESTROY = 58,
    BUFFER_ELEMENT_TYPE,
    BUFFER_DIMENSIONS,
    BUFFER_UNPADDED_DIMENSIONS,
    BUFFER_DYNAMIC_DIMENSION_INDICES,
    BUFFER_GET_MEMORY_LAYOUT,
    BUFFER_ON_DEVICE_SIZE_IN_BYTES,
    BUFFER_DEVICE,
    BUFFER_MEMORY,
    BUFFER_DELETE,
    BUFFER_IS_DELETED,
    BUFFER_COPY_TO_DEVICE,
    BUFFER_TO_HOST_BUFFER,
    BUFFER_IS_ON_CPU,
    BUFFER_READY_EVENT,
    BUFFER_UNSAFE_POINTER,
    BUFFER_INCREASE_EXTERNAL_REFERENCE_COUNT,
    BUFFER_DECREASE_EXTERNAL_REFERENCE_COUNT,
    BUFFER_OPAQUE_DEVICE_MEMORY_DATA_POINTER,
    EXECUTABLE_OUTPUT_ELEMENT_TYPES = 90,
    EXECUTABLE_OUTPUT_DIMENSIONS,
    BUFFER_COPY_TO_MEMORY,
    EXECUTABLE_GET_COMPILED_MEMORY_STATS = 96,
    MEMORY_KIND_ID,
    LOADED_GET_DEVICE_ASSIGNMENT = 117,
    DEVICE_GET_ATTRIBUTES = 128,
    LOADED_ADDRESSABLE_DEVICE_LOGICAL_IDS = 130,
    ERROR_FOR_EACH_PAYLOAD = 132,
    ENTRY_COUNT = 135,
};

typedef struct Table {
    Header header;
    struct {
        Header header;
        int major, minor;
    } version;
    Entry *entries[ENTRY_COUNT];
} Table;

#endif
