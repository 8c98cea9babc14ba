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

const UNSUPPORTED_ADVICE = """
    Frit has no traced form of this function for these arguments, and Julia's own needs their \
    values, which are not known until the program runs. Call it outside the compiled function, on \
    `Array(x)`, and pass in the result; or write it with the operations that Frit's manual lists"""

const RANDOM_ADVICE = """
    write `randn!(similar(x))`, or pass them as an argument; or draw them from a key, as in \
    `Frit.random_normal(key, size...)`, or from a `Frit.Generator`, which a loop must carry"""

"""
Calls `f`, which traces once what will run many times, and so must not draw from the task's random
generator, nor from one that is among `objects` or their fields.
"""
function without_draws(f, objects::Vector{Any} = Any[])
    generators = Any[]
    for x in objects, i in 0:nfields(x)
        part = i == 0 ? x : isdefined(x, i) ? getfield(x, i) : nothing
        part isa AbstractRNG && push!(generators, part)
    end
    watch, result = Watch(generators), f()
    has_drawn(watch) && throw(TraceError(
        "numbers from `rand` would be the same for every element, or at every step; " *
        RANDOM_ADVICE))
    return result
end

"Julia's functions that put a value where the user says."
const STORES = (:setindex!, :setproperty!, :push!, :convert, :fill!, :copyto!, :materialize!)

is_julias(f) = f isa Function && f !== Core.kwcall && is_builtin(parentmodule(f)) &&
               !(parentmodule(f) in (Tracer, Runtime))

"What to throw in place of an exception that Julia has just raised on meeting a traced value."
function explained(error)
    is_missing = error isa MethodError && any(x -> x isa Union{TracedScalar,FritArray}, error.args)
    is_missing || error isa TypeError && error.got isa TracedNumber || return error
    frames = frames_to_user(catch_backtrace())
    depth = something(findfirst(frame -> author(frame) !== :julia, frames), 1) - 1
    called = Symbol[frame.func for frame in frames[1:depth] if !startswith(String(frame.func), '#')]
    if is_missing && isempty(called)
        is_julias(error.f) || return error # which lists the methods that there are
        push!(called, nameof(error.f))
    end
    advice = !isempty(called) && !(called[end] in STORES) ? UNSUPPORTED_ADVICE :
             !is_missing && error.context == "" && error.func === :if ? BRANCH_ADVICE : STORE_ADVICE
    isempty(frames) && return TraceError(advice)
    within = isempty(called) ? "" : ", in Julia's `$(called[end])`"
    return TraceError("at $(frames[end].file):$(frames[end].line)$within: $advice")
end
