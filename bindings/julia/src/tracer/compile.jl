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
    graph = finish!(recording)
    handle = checked(@long frit_compile(graph::Ptr{Cvoid}, options::Ptr{Cvoid})::Ptr{Cvoid})
    return finalizer(free, Program(handle, recording.plan, watch))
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
    Compiled(f, flush_subnormals, ReentrantLock(), C_NULL, Any[], nothing)
compile(g::Compiled; flush_subnormals::Bool = g.flush_subnormals) =
    flush_subnormals == g.flush_subnormals ? g : compile(g.f; flush_subnormals)

flushes(f) = f isa Compiled && f.flush_subnormals

# A copy of a program's handle would outlive the program.
Base.deepcopy_internal(g::Compiled, copies::IdDict) =
    get!(() -> compile(Base.deepcopy_internal(g.f, copies); g.flush_subnormals), copies, g)

"Does as the library's recompile policy says. Julia cannot tell which of the causes it was."
function review_recompile(call::Call, g::Compiled)
    code = @c frit_lookup_review(call.lookup::Any)::Cint
    action = @something POLICIES[code + 1] throw(last_error())
    causes = "a new size or type; a new value of something static such as a range, a closure, " *
             "an integer that is used as a size, or a field of a concrete type; or a change to " *
             "a variable, a plain array or a method that it uses"
    action === :error && throw(FritError(:value, "$g would compile again, for $causes"))
    count = stats(g).compiles + 1
    action === :warn && @warn "$g has been compiled $count times, each for $causes"
    return
end

"Puts a program in the cache, and lets go of those that are obsolete or make way for it."
function keep!(call::Call, g::Compiled, program::Program)
    @lock g.lock begin
        for old in g.programs
            is_obsolete((old::Program).watch) &&
                @c frit_program_cache_drop(g.cache::Ptr{Cvoid}, old::Any)::Cvoid
        end
        push!(g.programs, program) # first, in case Ctrl-C comes before the list is made again
        check(@c frit_lookup_add(call.lookup::Any, program.handle::Ptr{Cvoid}, program::Any)::Cint)
        g.programs = data_in(g.cache)
    end
    return
end

function add_program!(call::Call, g::Compiled, arguments, keywords)
    review_recompile(call, g)
    recording, watch = record_to_keep((g.f, arguments, keywords); cites_lines = get_debug_nans())
    program = try
        call.lookup.threads, call.lookup.debug_nans = get_threads(), get_debug_nans()
        with_options(default_target(recording), g.flush_subnormals) do options
            Program(recording, watch, options)
        end::Program
    finally
        close(recording)
    end
    keep!(call, g, program)
    append!(call.objects, recording.objects)
    gather!(call, program.plan)
    return program
end

"""
    Frit.stats(g) -> (; compiles, disk_hits, calls)

How many programs a compiled function has made, how many of those came from disk, and its calls.
"""
stats(g::Compiled) = GC.@preserve g @c frit_program_cache_stats(
    g.cache::Ptr{Cvoid})::@NamedTuple{compiles::Int64, disk_hits::Int64, calls::Int64}

function compile_for(f, arguments...; keywords...)
    g = compile(f)
    program_for!(Call(), g, arguments, values(keywords), false)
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
