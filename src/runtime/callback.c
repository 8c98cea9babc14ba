#include "runtime/callback.h"

#include "base/system/float_mode.h"

#include <stdlib.h>
#include <string.h>

/* Which of a part's arrays a lane has. */
static int64_t place_in(const Shape *own, const Shape *lanes, int64_t lane) {
    int64_t place = 0;
    int64_t stride = 1;
    for (int axis = lanes->rank - 1; axis >= 0; lane /= lanes->dims[axis--]) {
        place += lane % own->dims[axis] * stride;
        stride *= own->dims[axis];
    }
    return place;
}

static const char *call_in_lane(const CallbackSite *site, char *message, int64_t lane,
                                frit_host_array *arrays) {
    const Callback *callback = site->callback;
    for (int i = 0; i < callback_array_count(callback); i++) {
        const MessagePart *part = &site->parts[1 + i];
        const Type *type = &callback->types[i];
        size_t place = (size_t)place_in(&part->lanes, &site->parts->lanes, lane);
        char *data = message + part->offset + place * type_bytes(type);
        arrays[i] = (frit_host_array){type->dtype, type->shape, data};
        if (i >= callback->argument_count)
            memset(data, 0, type_bytes(type));
    }
    if (!message[site->parts->offset + lane])
        return NULL;
    return callback->function(arrays, callback->argument_count, arrays + callback->argument_count,
                              callback->result_count, callback->user);
}

frit_status call_back(const CallbackSite *site, char *message) {
    size_t count = (size_t)callback_array_count(site->callback);
    frit_host_array *arrays = allocate_zeroed((count + 1) * sizeof *arrays, "a callback");
    if (!arrays)
        return FRIT_ERROR_MEMORY;
    const char *reason = NULL;
    FloatMode mode = float_mode_enter(false); /* the user's code has subnormals */
    for (int64_t lane = 0; !reason && lane < shape_elements(&site->parts->lanes); lane++)
        reason = call_in_lane(site, message, lane, arrays);
    float_mode_restore(mode);
    free(arrays);
    return reason ? fail(FRIT_ERROR_CALLBACK, "a callback failed: %s%s", reason, site->location)
                  : FRIT_OK;
}
