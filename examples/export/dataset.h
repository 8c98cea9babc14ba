/* Reads one part of Fashion-MNIST from IDX files that have been unzipped. */
#ifndef DATASET_H
#define DATASET_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { PIXELS = 28 * 28 };

typedef struct Dataset {
    long count;
    uint8_t *images, *labels;
} Dataset;

static inline void *require(void *pointer, const char *what) {
    if (!pointer) {
        perror(what);
        exit(EXIT_FAILURE);
    }
    return pointer;
}

/* The items follow a header of four bytes, and four more for each axis. */
static inline uint8_t *read_items(const char *folder, const char *part, const char *kind, int rank,
                                  long item_bytes, long *count) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-idx%d-ubyte", folder, part, kind, rank);
    FILE *file = require(fopen(path, "rb"), path);
    uint8_t header[16] = {0};
    int is_whole = fread(header, 4 + 4 * (size_t)rank, 1, file) && header[3] == rank;
    long items = (long)header[4] << 24 | header[5] << 16 | header[6] << 8 | header[7];
    uint8_t *data = is_whole && items ? require(malloc(items * item_bytes), path) : NULL;
    if (!data || !fread(data, items * item_bytes, 1, file) || (*count && items != *count)) {
        fprintf(stderr, "%s: not an IDX file of the right size\n", path);
        exit(EXIT_FAILURE);
    }
    fclose(file);
    *count = items;
    return data;
}

static inline Dataset read_dataset(const char *folder, const char *part) {
    Dataset data = {0};
    data.images = read_items(folder, part, "images", 3, PIXELS, &data.count);
    data.labels = read_items(folder, part, "labels", 1, 1, &data.count);
    return data;
}

#endif
