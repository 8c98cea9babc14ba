/* frit: a tensor-graph compiler and JIT executor. This header includes the whole API. */
#ifndef FRIT_FRIT_H
#define FRIT_FRIT_H

#include <frit/buffer.h>
#include <frit/cache.h>
#include <frit/callback.h>
#include <frit/cancel.h>
#include <frit/control.h>
#include <frit/convolution.h>
#include <frit/core.h>
#include <frit/device.h>
#include <frit/diagnostics.h>
#include <frit/distributed.h>
#include <frit/evaluate.h>
#include <frit/export.h>
#include <frit/fft.h>
#include <frit/files.h>
#include <frit/fit.h>
#include <frit/function.h>
#include <frit/graph.h>
#include <frit/linalg.h>
#include <frit/nn.h>
#include <frit/ode.h>
#include <frit/ops.h>
#include <frit/optim.h>
#include <frit/primitives.h>
#include <frit/program.h>
#include <frit/program_cache.h>
#include <frit/random.h>
#include <frit/resources.h>
#include <frit/sde.h>
#include <frit/special.h>
#include <frit/stablehlo.h>
#include <frit/transforms.h>

#endif
