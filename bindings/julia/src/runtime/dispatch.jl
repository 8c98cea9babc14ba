# Finding the program for a call.

export Compiled, Program, apply, program_for!

"A program, and the state that it was compiled in. The library's cache has it as its data."
mutable struct Program
    const handle::Ptr{Cvoid}
    const plan::Plan
    const watch::Watch
end

free(program::Program) = @c frit_program_free(program.handle::Ptr{Cvoid})::Cvoid

function run!(call::Call, program::Program)
    results = make_room!(call.results, length(program.plan.outputs))
    return GC.@preserve program @long frit_program_run(
        program.handle::Ptr{Cvoid}, call.buffers::Ptr{Buffer}, length(call.buffers)::Cint,
        results::Ptr{Buffer}, length(results)::Cint)::Cint
end

"""
    Frit.Compiled

What `@compile` and `Frit.compile` give. Any number of tasks may call one at once.
"""
mutable struct Compiled <: Function
    const f::Any
    const flush_subnormals::Bool
    const lock::ReentrantLock # held while `cache` is made, or `programs` changes
    @atomic cache::Ptr{Cvoid} # made at the first call, as one from precompilation would be lost
    programs::Vector{Any}     # keeps alive what the cache points to
    @atomic spare::Union{Nothing,Call}
end

function free(g::Compiled)
    cache = @atomicswap g.cache = C_NULL
    @c frit_program_cache_free(cache::Ptr{Cvoid})::Cvoid
end

@noinline function make_cache!(g::Compiled)
    @lock g.lock if g.cache == C_NULL
        cache = checked(@c frit_program_cache_new(0::Cint, C_NULL::Ptr{Cvoid})::Ptr{Cvoid})
        @atomic g.cache = cache
        finalizer(free, g)
    end
    return
end

# The function is an argument like the others, since a callable layer holds arrays.
apply(f, arguments::Tuple, keywords::NamedTuple) = f(arguments...; keywords...)

"Whether the program is the one for a call. If so, the call is gathered for it."
@inline function suits!(call::Call, program::Program, g::Compiled, arguments, keywords)
    plan, objects = program.plan, call.objects
    parts = plan.arguments.children
    matches!(objects, parts[1], g.f) && matches!(objects, parts[2], arguments) &&
        matches!(objects, parts[3], keywords) && has_ties_of(gather!(call, plan), plan) &&
        is_current(program.watch) && return true
    empty!(objects)
    return false
end

"Traces and compiles, for a lookup that is to do so. It is defined with the tracer."
function add_program! end

@inline function search!(call::Call, g::Compiled, arguments, keywords)
    lookup, cache = call.lookup, @atomic :acquire g.cache
    step = @c frit_lookup_begin(lookup::Any, cache::Ptr{Cvoid}, call.key::Any)::LookupStep
    while step != FAILED
        if step == FOUND
            program = unsafe_pointer_to_objref(lookup.data)::Program
            suits!(call, program, g, arguments, keywords) && return program
        elseif step == COMPILE
            return add_program!(call, g, arguments, keywords)::Program
        elseif step == WAIT
            wait_for_compile(lookup)
        end
        call.key.task = pointer_from_objref(current_task())
        step = @c frit_lookup_next(lookup::Any)::LookupStep
    end
    throw(last_error())
end

"The program for a call, with the call gathered for it. `will_run` counts it as called."
@inline function program_for!(call::Call, g::Compiled, arguments, keywords, will_run::Bool)
    (@atomic :monotonic g.cache) == C_NULL && make_cache!(g)
    GC.@preserve call g try
        program = search!(call, g, arguments, keywords)
        @c frit_lookup_end(call.lookup::Any, will_run::Bool)::Cvoid
        return program
    catch
        @c frit_lookup_end(call.lookup::Any, false::Bool)::Cvoid
        rethrow()
    end
end

@noinline function call_compiled(g::Compiled, arguments, keywords)
    active_trace() === nothing || return apply(g.f, arguments, keywords)
    call = @something (@atomicswap g.spare = nothing) Call()
    program = program_for!(call, g, arguments, keywords, true)
    result = perform!(call, program.plan, program)
    @atomic :release g.spare = call
    return result
end

@specialize
(g::Compiled)(arguments::Vararg{Any,N}; keywords...) where {N} =
    call_compiled(g, arguments, values(keywords))
@nospecialize
