# Ctrl-C. Julia throws InterruptException on its first thread, wherever that thread is, which would
# leak buffers or skip the library's frames. So a call holds signals back, and lets one in only when
# the library asks whether to cancel.

const CANCEL_TOKEN = Ref(C_NULL)
const WAS_INTERRUPTED = Ref(false)

function is_interrupted(::Ptr{Cvoid})
    try
        Base.reenable_sigint(Returns(nothing))
    catch
        WAS_INTERRUPTED[] = true
    end
    return WAS_INTERRUPTED[]
end

function cancel_token()
    CANCEL_TOKEN[] == C_NULL || return CANCEL_TOKEN[]
    ask = @cfunction(is_interrupted, Bool, (Ptr{Cvoid},))
    CANCEL_TOKEN[] = @c frit_cancel_token_new(ask::Ptr{Cvoid}, C_NULL::Ptr{Cvoid})::Ptr{Cvoid}
    return CANCEL_TOKEN[]
end

"The status of `run!`, which calls the library, and whether Ctrl-C was pressed meanwhile."
@inline function run_cancellably!(call, runner)
    Threads.threadid() == 1 || return run!(call, runner)::Cint, false
    token = cancel_token()
    outer = @c frit_cancel_token_use(token::Ptr{Cvoid})::Ptr{Cvoid}
    status = run!(call, runner)::Cint
    @c frit_cancel_token_use(outer::Ptr{Cvoid})::Ptr{Cvoid}
    was_interrupted, WAS_INTERRUPTED[] = WAS_INTERRUPTED[], false
    was_interrupted && @c frit_cancel_token_reset(token::Ptr{Cvoid})::Cvoid
    return status, was_interrupted
end
