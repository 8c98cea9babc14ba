#include "base/system/build_id.h"

#include <link.h>
#include <string.h>
#include <sys/stat.h>

typedef ElfW(Phdr) ElfSegment;
typedef ElfW(Nhdr) ElfNote;

typedef struct BuildIdSearch {
    Digester *digester;
    uintptr_t address;
} BuildIdSearch;

static bool holds(const struct dl_phdr_info *object, uintptr_t address) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfSegment *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static bool digest_note(Digester *digester, uintptr_t base, const ElfSegment *segment) {
    const char *notes = (const char *)(base + segment->p_vaddr); // NOLINT(*-no-int-to-ptr)
    size_t slack = segment->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfNote) <= segment->p_memsz;) {
        ElfNote note;
        memcpy(&note, notes + at, sizeof note);
        const char *owner = notes + at + sizeof note;
        size_t contents = (at + sizeof note + note.n_namesz + slack) & ~slack;
        at = (contents + note.n_descsz + slack) & ~slack;
        if (at <= segment->p_memsz && note.n_type == NT_GNU_BUILD_ID &&
            note.n_namesz == sizeof "GNU" && !memcmp(owner, "GNU", sizeof "GNU")) {
            digest_number(digester, note.n_descsz);
            digest_bytes(digester, notes + contents, note.n_descsz);
            return true;
        }
    }
    return false;
}

static bool digest_file(Digester *digester, const char *path) {
    struct stat file;
    if (stat(*path ? path : "/proc/self/exe", &file))
        return false;
    digest_number(digester, (int64_t)file.st_ino);
    digest_number(digester, file.st_size);
    digest_number(digester, file.st_mtim.tv_sec);
    digest_number(digester, file.st_mtim.tv_nsec);
    return true;
}

/* Gives 0 to go on to the next object, 1 if this one was identified, and -1 if it cannot be. */
static int visit(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    BuildIdSearch *search = context;
    if (!holds(object, search->address))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_NOTE &&
            digest_note(search->digester, object->dlpi_addr, &object->dlpi_phdr[i]))
            return 1;
    return digest_file(search->digester, object->dlpi_name) ? 1 : -1;
}

bool digest_build(Digester *digester, void (*function)(void)) {
    BuildIdSearch search = {digester, (uintptr_t)function};
    return dl_iterate_phdr(visit, &search) > 0;
}
