# Compiled functions: one program for each signature.

export @compile, @jit, compile, stats

"Calls `f` on a `frit_options` for this target."
function with_options(f, target::AbstractString; keep_source::Bool = false)
    options = checked(@c frit_options_new()::Ptr{Cvoid})
    try
        check(@c frit_options_set_target(options::Ptr{Cvoid}, target::Cstring)::Cint)
        check(@c frit_options_set_keep_source(options::Ptr{Cvoid}, keep_source::Bool)::Cint)
        return f(options)
    finally
        @c frit_options_free(options::Ptr{Cvoid})::Cvoid
    end
end

default_target(recording::Recording) = unsafe_string(recording.plan.device)

function Program(recording::Recording, options::Ptr{Cvoid})
    threads, debug_nans, graph = get_threads(), get_debug_nans(), finish!(recording)
    handle = checked(@long frit_compile(graph::Ptr{Cvoid}, options::Ptr{Cvoid})::Ptr{Cvoid})
    return finalizer(free, Program(handle, recording.plan, threads, debug_nans, 0))
end

is_opaque(::Compiled) = true

Base.show(io::IO, g::Compiled) = print(io, "compiled ", g.f isa Function ? g.f : typeof(g.f))
Base.show(io::IO, ::MIME"text/plain", g::Compiled) = show(io, g)

"""
    Frit.compile(f) -> Compiled

`f`, compiled at its first call with each signature. See also [`@compile`](@ref).
"""
compile(f) = Compiled(f, ReentrantLock(), Program[], nothing, 0, 0, 0)
compile(g::Compiled) = g

# A copy of a program's handle would outlive the program.
Base.deepcopy_internal(g::Compiled, copies::IdDict) =
    get!(() -> compile(Base.deepcopy_internal(g.f, copies)), copies, g)

"As `FRIT_RECOMPILE_WARNING_COUNT`."
const RECOMPILE_WARNING_COUNT = 8

function review_recompile(g::Compiled)
    policy = recompile_policy()
    causes = "a new size or type, or a new value of something static such as a range, a closure, " *
             "an integer that is used as a size, or a field of a concrete type"
    if policy === :error && g.compiles > 0
        throw(FritError(:value, "$g would compile again, for $causes"))
    elseif policy === :warn && g.compiles + 1 == RECOMPILE_WARNING_COUNT
        @warn "$g has been compiled $RECOMPILE_WARNING_COUNT times, each for $causes"
    end
end

random_state() = (current_task().rngState0, current_task().rngState1)

function add_program!(objects::Vector{Any}, g::Compiled, arguments, keywords)
    review_recompile(g)
    state = random_state()
    recording = record_call(apply, (g.f, arguments, keywords); cites_lines = get_debug_nans())
    program = try
        random_state() == state || throw(TraceError(
            "numbers from `rand` would be constants, the same at every call; pass them as an " *
            "argument, or draw them from a key, as in `Frit.random_normal(key, size...)`"))
        with_options(options -> Program(recording, options), default_target(recording))::Program
    finally
        close(recording)
    end
    capacity = @c frit_cache_get_programs()::Cint
    capacity == 0 && throw(last_error())
    recent = sort(g.programs; by = program -> -program.last_use, alg = InsertionSort)
    @atomic :release g.programs = Program[program; first(recent, capacity - 1)]
    g.compiles += 1
    g.disk_hits += @c frit_program_is_from_disk(program.handle::Ptr{Cvoid})::Bool
    append!(objects, recording.objects)
    return program
end

"""
    Frit.stats(g) -> (; compiles, disk_hits, calls)

How many programs a compiled function has made, how many of those came from disk, and its calls.
"""
stats(g::Compiled) = (; g.compiles, g.disk_hits, g.calls)

function compile_for(f, arguments...; keywords...)
    g = compile(f)
    program_for!(Any[], g, arguments, values(keywords))
    return g
end

function jit(f, arguments...; keywords...)
    active_trace() === nothing || return f(arguments...; keywords...)
    get_debug_nans() && return compile(f)(arguments...; keywords...)
    return run_once(record_call(apply, (f, arguments, values(keywords))))
end

"Turns `f(x; k)` into `receiver(f, x; k)`."
function redirect(receiver, call)
    if Meta.isexpr(call, :.) && Meta.isexpr(call.args[2], :tuple)
        dotted = :($(Broadcast.BroadcastFunction)($(call.args[1])))
        call = Expr(:call, dotted, call.args[2].args...)
    end
    Meta.isexpr(call, :call) || throw(ArgumentError("expected a call such as f(x, y), not `$call`"))
    f, rest = call.args[1], call.args[2:end]
    is_keywords(x) = Meta.isexpr(x, :parameters)
    keywords, positional = filter(is_keywords, rest), filter(!is_keywords, rest)
    return esc(Expr(:call, receiver, keywords..., f, positional...))
end

"""
    g = @compile f(args...)

Compiles `f` for arguments like these, without running it. `g(args...)` runs it, and compiles again
when it meets another signature.
"""
macro compile(call)
    return redirect(compile_for, call)
end

"""
    @jit f(args...)

Traces `f` and runs it at once. It traces every time, so in a loop use [`@compile`](@ref).
"""
macro jit(call)
    return redirect(jit, call)
end
