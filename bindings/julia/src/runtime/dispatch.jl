# Finding the program for a call.

export Compiled, Program, apply, program_for!

"A program, and the state and the settings that it was compiled under."
mutable struct Program
    const handle::Ptr{Cvoid}
    const plan::Plan
    const watch::Watch
    const threads::Int
    const debug_nans::Bool
    last_use::Int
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
    const lock::ReentrantLock # held while compiling
    @atomic programs::Vector{Program} # replaced, never changed
    @atomic spare::Union{Nothing,Call}
    @atomic calls::Int
    compiles::Int
    disk_hits::Int
end

# The function is an argument like the others, since a callable layer holds arrays.
apply(f, arguments::Tuple, keywords::NamedTuple) = f(arguments...; keywords...)

"The program for a call, if there is one, with the call gathered for it."
function find_program!(call::Call, g::Compiled, arguments, keywords)
    threads, debug_nans, objects = get_threads(), get_debug_nans(), call.objects
    programs = @atomic :acquire g.programs
    for program in programs
        program.threads == threads && program.debug_nans == debug_nans || continue
        plan = program.plan
        parts = plan.arguments.children
        matches!(objects, parts[1], g.f) && matches!(objects, parts[2], arguments) &&
            matches!(objects, parts[3], keywords) && has_ties_of(gather!(call, plan), plan) &&
            is_current(program.watch) && return program
        empty!(objects)
    end
    return nothing
end

"Traces and compiles. It is defined with the tracer."
function add_program! end

function program_for!(call::Call, g::Compiled, arguments, keywords)
    program = find_program!(call, g, arguments, keywords)
    program === nothing || return program
    @lock g.lock @something(find_program!(call, g, arguments, keywords),
                            add_program!(call, g, arguments, keywords))::Program
end

@noinline function call_compiled(g::Compiled, arguments, keywords)
    active_trace() === nothing || return apply(g.f, arguments, keywords)
    call = @something (@atomicswap g.spare = nothing) Call()
    program = program_for!(call, g, arguments, keywords)
    program.last_use = @atomic :monotonic g.calls += 1
    result = perform!(call, program.plan, program)
    @atomic :release g.spare = call
    return result
end

@specialize
(g::Compiled)(arguments::Vararg{Any,N}; keywords...) where {N} =
    call_compiled(g, arguments, values(keywords))
@nospecialize
