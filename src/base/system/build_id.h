/* Telling one build of a loaded library from another. */
#ifndef FRIT_BASE_SYSTEM_BUILD_ID_H
#define FRIT_BASE_SYSTEM_BUILD_ID_H

#include "base/digest.h"

#include <stdbool.h>

/* Adds the build id of the library or program that holds the function; or, if the linker gave it
 * none, the identity, size and time of its file. False if neither can be found. */
bool digest_build(Digester *digester, void (*function)(void));

#endif
