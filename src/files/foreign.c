/* Tells what a file is, when it is not what its reader took it for. */
#include "base/integer.h"
#include "files/files.h"

#include <string.h>
#include <unistd.h>

/* A file that has `mark` at `offset`, and `word` somewhere near its start. */
typedef struct Format {
    size_t offset;
    const char *mark, *word;
    const char *name, *advice;
} Format;

#define BYTECODE_MARK "ML\xefR"
#define FROM_PYTORCH "; load it with PyTorch, and save its tensors as safetensors"

/* A safetensors file starts with a number, which may look like any signature; so it comes first. */
static const Format formats[] = {
    {8, "{\"", "", FORMAT_SAFETENSORS, ""},
    {0, "\x93NUMPY", "", FORMAT_NPY, ""},
    {0, "frit ", "", FORMAT_GRAPH, ""},
    {0, "version https://git-lfs", "", "a Git LFS pointer",
     "; fetch the file that it stands for, with git lfs pull"},
    {0, "PK\3\4", ".npy", "a .npz file", "; frit.load reads those in Python"},
    {0, "PK\3\4", ".pkl", "a PyTorch checkpoint (.pt)", FROM_PYTORCH},
    {0, "PK\3\4", "", "a zip archive", ""},
    {0, "\x80\2\x8a\n", "", "a PyTorch checkpoint (.pt)", FROM_PYTORCH},
    {0, "\x80\4\x95", "", "a Python pickle", ""},
    {0, "\x80\5\x95", "", "a Python pickle", ""},
    {0, "\x89HDF", "", "an HDF5 file", ""},
    {0, "module @", "", "StableHLO as text", "; frit reads its portable bytecode"},
    {0, "GGUF", "", "a GGUF file", ""},
    {0, "\x1f\x8b\b", "", "compressed with gzip", ""},
    {0, "<", "html", "a web page", "; its download may have failed"},
};

/* An export has no signature. It starts with a small offset, whose high bytes no text has. */
bool is_stablehlo(const char *bytes, size_t size) {
    const char *mark = memmem(bytes, size, BYTECODE_MARK, strlen(BYTECODE_MARK));
    return mark && (mark == bytes || (!bytes[2] && !bytes[3]));
}

void name_foreign_format(const Source *source, const char *expected) {
    char start[512] = "";
    if (frit_last_status() != FRIT_ERROR_VALUE || !source->is_open ||
        pread(source->descriptor, start, sizeof start, 0) < 0)
        return;
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (memcmp(start + format->offset, format->mark, strlen(format->mark)) != 0 ||
            !memmem(start, sizeof start, format->word, strlen(format->word)))
            continue;
        if (strcmp(format->name, expected) != 0)
            fail(FRIT_ERROR_VALUE, "%s is %s, not %s%s", source->path, format->name, expected,
                 format->advice);
        return;
    }
}
