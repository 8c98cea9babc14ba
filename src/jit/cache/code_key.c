/* The keys of the disk cache. The passes take a few milliseconds and code generation takes the
 * rest, so a key is a digest of exactly what the generator is given, and of which build of it. */
#include "base/system/build_id.h"
#include "codegen/cuda/cuda.h"
#include "jit/compilation.h"

/* Where a build cannot be told from others, nothing that it makes is kept. */
static Digester begin_key(Compilation *c, bool (*digest_generator)(Digester *digester)) {
    Digester digester = digest_begin();
    c->disk.enabled = c->disk.enabled && digest_build(&digester, (void (*)(void))begin_key) &&
                      digest_generator(&digester);
    return digester;
}

Digest cpu_code_key(Compilation *c) {
    const Target *target = &c->options.target;
    Digester digester = begin_key(c, cpu_digest_generator);
    digest_string(&digester, target->triple);
    digest_string(&digester, target->cpu);
    digest_string(&digester, target->features);
    digest_number(&digester, target->vector_bytes);
    digest_number(&digester, target->has_fma);
    digest_number(&digester, target->has_masked_loads);
    digest_number(&digester, target->has_masked_stores);
    digest_number(&digester, c->options.threads); /* they decide the division into objects */
    digest_number(&digester, c->options.flush_subnormals);
    module_digest(&digester, c->module);
    return digest_end(&digester);
}

Digest cuda_code_key(Compilation *c, const char *source) {
    Digester digester = begin_key(c, cuda_digest_generator);
    digest_number(&digester, c->options.gpu.architecture);
    digest_string(&digester, source);
    return digest_end(&digester);
}
