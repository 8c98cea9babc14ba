# Compiled functions: one program for each signature.

export @compile, @jit, compile, stats

"Calls `f` on a `frit_options` for this target."
function with_options(f, target::AbstractString, flush::Bool; keep_source::Bool = false)
    options = checked(@c frit_options_new()::Ptr{Cvoid})
    try
        check(@c frit_options_set_target(options::Ptr{Cvoid}, target::Cstring)::Cint)
        check(@c frit_options_set_keep_source(options::Ptr{Cvoid}, keep_source::Bool)::Cint)
        check(@c frit_options_set_keep_subnormals(options::Ptr{Cvoid}, (!flush)::Bool)::Cint)
        return f(options)
    finally
        @c frit_options_free(options::Ptr{Cvoid})::Cvoid
    end
end

default_target(recording::Recording) = unsafe_string(recording.plan.device)

function Program(recording::Recording, watch::Watch, options::Ptr{Cvoid})
    threads, debug_nans, graph = get_threads(), get_debug_nans(), finish!(recording)
    handle = checked(@long frit_compile(graph::Ptr{Cvoid}, options::Ptr{Cvoid})::Ptr{Cvoid})
    return finalizer(free, Program(handle, recording.plan, watch, threads, debug_nans, 0))
end

is_opaque(::Compiled) = true

Base.show(io::IO, g::Compiled) = print(io, "compiled ", g.f isa Function ? g.f : typeof(g.f))
Base.show(io::IO, ::MIME"text/plain", g::Compiled) = show(io, g)

"""
    Frit.compile(f; flush_subnormals = false) -> Compiled

`f`, compiled at its first call with each signature. With `flush_subnormals`, arithmetic on a CPU
takes subnormal floats as zero. See also [`@compile`](@ref).
"""
compile(f; flush_subnormals::Bool = false) =
    Compiled(f, flush_subnormals, ReentrantLock(), Program[], nothing, 0, 0, 0)
compile(g::Compiled; flush_subnormals::Bool = g.flush_subnormals) =
    flush_subnormals == g.flush_subnormals ? g : compile(g.f; flush_subnormals)

flushes(f) = f isa Compiled && f.flush_subnormals

# A copy of a program's handle would outlive the program.
Base.deepcopy_internal(g::Compiled, copies::IdDict) =
    get!(() -> compile(Base.deepcopy_internal(g.f, copies); g.flush_subnormals), copies, g)

"As `FRIT_RECOMPILE_WARNING_COUNT`."
const RECOMPILE_WARNING_COUNT = 8

function review_recompile(g::Compiled)
    policy = recompile_policy()
    causes = "a new size or type; a new value of something static such as a range, a closure, " *
             "an integer that is used as a size, or a field of a concrete type; or a change to " *
             "a variable, a plain array or a method that it uses"
    if policy === :error && g.compiles > 0
        throw(FritError(:value, "$g would compile again, for $causes"))
    elseif policy === :warn && g.compiles + 1 == RECOMPILE_WARNING_COUNT
        @warn "$g has been compiled $RECOMPILE_WARNING_COUNT times, each for $causes"
    end
end

function add_program!(call::Call, g::Compiled, arguments, keywords)
    review_recompile(g)
    recording, watch = record_to_keep((g.f, arguments, keywords); cites_lines = get_debug_nans())
    program = try
        with_options(default_target(recording), g.flush_subnormals) do options
            Program(recording, watch, options)
        end::Program
    finally
        close(recording)
    end
    capacity = @c frit_cache_get_programs()::Cint
    capacity == 0 && throw(last_error())
    recent = filter(program -> !is_obsolete(program.watch), g.programs)
    sort!(recent; by = program -> -program.last_use, alg = InsertionSort)
    @atomic :release g.programs = Program[program; first(recent, capacity - 1)]
    g.compiles += 1
    g.disk_hits += @c frit_program_is_from_disk(program.handle::Ptr{Cvoid})::Bool
    append!(call.objects, recording.objects)
    gather!(call, program.plan)
    return program
end

"""
    Frit.stats(g) -> (; compiles, disk_hits, calls)

How many programs a compiled function has made, how many of those came from disk, and its calls.
"""
stats(g::Compiled) = (; g.compiles, g.disk_hits, g.calls)

function compile_for(f, arguments...; keywords...)
    g = compile(f)
    program_for!(Call(), g, arguments, values(keywords))
    return g
end

function jit(f, arguments...; keywords...)
    active_trace() === nothing || return f(arguments...; keywords...)
    get_debug_nans() && return compile(f)(arguments...; keywords...)
    return run_once(record_call(apply, (f, arguments, values(keywords))))
end

"Turns `f(x; k)` into `receiver(wrap(f), x; k)`."
function redirect(receiver, call, wrap = identity)
    if Meta.isexpr(call, :.) && Meta.isexpr(call.args[2], :tuple)
        dotted = :($(Broadcast.BroadcastFunction)($(call.args[1])))
        call = Expr(:call, dotted, call.args[2].args...)
    end
    Meta.isexpr(call, :call) || throw(ArgumentError("expected a call such as f(x, y), not `$call`"))
    f, rest = call.args[1], call.args[2:end]
    is_keywords(x) = Meta.isexpr(x, :parameters)
    keywords, positional = filter(is_keywords, rest), filter(!is_keywords, rest)
    return esc(Expr(:call, receiver, keywords..., wrap(f), positional...))
end

"""
    g = @compile f(args...)
    g = @compile flush_subnormals = true f(args...)

Compiles `f` for arguments like these, without running it. `g(args...)` runs it, and compiles again
when it meets another signature.
"""
macro compile(parts...)
    options, call = parts[1:end-1], parts[end]
    return redirect(compile_for, call, f -> :($compile($f; $(options...))))
end

"""
    @jit f(args...)

Traces `f` and runs it at once. It traces every time, so in a loop use [`@compile`](@ref).
"""
macro jit(call)
    return redirect(jit, call)
end
