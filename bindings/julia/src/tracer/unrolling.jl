# Generic code often walks an array one element at a time. Traced, it would be right, but would make
# a graph as large as the data, and a program that is slow to compile and to run.

export unrolled

"Enough for the state of a small system, or a stencil's weights; too few for a layer or a batch."
const MAX_VISITS = 256

"Counts an element that is read or written by itself."
function note_visit(x::FritArray, indices::Tuple)
    trace = active_trace()
    (trace === nothing || trace.visits === nothing) && return
    visited = push!(get!(Base.IdSet{Any}, trace.visits, underlying(x)), (size(x), indices))
    length(visited) > MAX_VISITS || return
    frames = filter(frame -> author(frame) !== :frit, frames_to_user(backtrace()))
    walker = isempty(frames) ? "a function" :
             "`$(frames[end].func)` at $(frames[end].file):$(frames[end].line)"
    through = length(frames) > 1 ? ", in Julia's `$(frames[end-1].func)`," : ""
    throw(TraceError(
        "$walker$through takes over $MAX_VISITS elements of a traced $(summary(x)) one by one, " *
        "each of which would be code of its own. Write it with broadcasts and reductions, " *
        "`Frit.scan` or `Frit.for_loop`; or if that code is wanted, call it in `Frit.unrolled`"))
end

"""
    Frit.unrolled(f)

`f()`, which may take any number of a traced array's elements one by one.
"""
function unrolled(f)
    trace = active_trace()
    trace === nothing && return f()
    visits, trace.visits = trace.visits, nothing
    try
        return f()
    finally
        trace.visits = visits
    end
end
