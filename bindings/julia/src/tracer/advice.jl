# Mistakes in traced code, and the user's line that made them.

const OWN_FOLDERS = (pkgdir(@__MODULE__, "src"), pkgdir(@__MODULE__, "ext"))

"Whose code a frame is in: `:user`, `:frit`, `:julia`, or `:none` if it has no line."
function author(frame::StackTraces.StackFrame)
    file = String(frame.file)
    (frame.from_c || frame.line <= 0) && return :none
    isabspath(file) || return startswith(file, "REPL[") || file == "none" ? :user : :julia
    any(folder -> startswith(file, folder), OWN_FOLDERS) && return :frit
    return occursin(r"/share/julia/(base|stdlib)/", file) ? :julia : :user
end

"The frames of a backtrace that have lines, from the innermost up to the first of the user's."
function frames_to_user(backtrace)
    frames = StackTraces.StackFrame[]
    for address in backtrace, frame in StackTraces.lookup(address)
        author(frame) === :none || push!(frames, frame)
        author(frame) === :user && return frames
    end
    return empty!(frames)
end

const BRANCH_ADVICE = """
    cannot branch on a traced value, which is not known until the program runs. In place of `if`, \
    `?:`, `&&` and `||`, write `ifelse(c, a, b)`, `&` and `|`, or `Frit.cond(c, f, g)`; in place \
    of `while`, write `Frit.while_loop`"""

const STORE_ADVICE = """
    cannot store a traced value in a plain array, or in a field of a concrete type. Make the array \
    with `similar(x)` or `zero(x)`, and give the field a type parameter"""

"What to throw in place of an exception that Julia has just raised on meeting a traced number."
function explained(error)
    error isa TypeError && error.got isa TracedNumber || return error
    advice = error.context == "" && error.func === :if ? BRANCH_ADVICE : STORE_ADVICE
    frames = frames_to_user(catch_backtrace())
    isempty(frames) && return TraceError(advice)
    called = findfirst(frame -> author(frame) !== :julia, frames) - 1
    within = called == 0 ? "" : ", in Julia's `$(frames[called].func)`"
    return TraceError("at $(frames[end].file):$(frames[end].line)$within: $advice")
end
