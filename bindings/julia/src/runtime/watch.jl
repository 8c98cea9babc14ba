# What a trace may read besides its inputs, and noticing when that has changed.
#
# Julia cannot report the reads themselves. So before a trace, everything in reach of the call's
# static parts is noted: through fields and elements, and through the names in the user's methods.

export Watch, forget_changes!, has_drawn, is_builtin, is_current, is_obsolete

"A global variable, or a field of a mutable object, and what it held."
struct Slot
    holder::Any
    key::Union{Symbol,Int}
    value::Any
end

struct Unset end

function content_of(holder, key::Union{Symbol,Int})
    key isa Int && return isdefined(holder, key) ? getfield(holder, key) : Unset()
    return isdefined(holder::Module, key) ? getglobal(holder, key) : Unset()
end

is_unchanged(slot::Slot) = content_of(slot.holder, slot.key) === slot.value

const Storage = isdefined(Core, :Memory) ? Union{Array,Memory} : Array

"A plain array, and a copy of it."
struct Snapshot
    array::Any
    copy::Any
end

is_unchanged(snapshot::Snapshot) = same_elements(snapshot.array, snapshot.copy)::Bool

@specialize
@noinline function same_elements(a::T, b::T) where {T<:Storage}
    size(a) == size(b) || return false
    isbitstype(eltype(T)) &&
        return @ccall(memcmp(a::Ptr{Cvoid}, b::Ptr{Cvoid}, sizeof(a)::Csize_t)::Cint) == 0
    for i in eachindex(a)
        isassigned(a, i) == isassigned(b, i) && (!isassigned(a, i) || a[i] === b[i]) || return false
    end
    return true
end
@nospecialize

"The state of all that is in reach of `roots`."
mutable struct Watch
    const roots::Vector{Any}
    const slots::Vector{Slot}
    const snapshots::Vector{Snapshot}
    const definitions::Vector{Any}  # the user's methods, and constants that they name
    const generators::Vector{Watch} # of each random generator, which a trace must not advance
    const random_state::NTuple{2,UInt64}
    @atomic world::UInt # the latest in which the definitions were the same, or 0 once they are not
end

world_age() = @ccall jl_get_tls_world_age()::UInt

"Enough of the task's own generator to tell whether it has been drawn from."
random_state() = (current_task().rngState0, current_task().rngState1)

function Watch(roots::Vector{Any}; is_generator::Bool = false)
    watch = Watch(roots, Slot[], Snapshot[], Any[], Watch[], random_state(), world_age())
    pending, seen = copy(roots), Base.IdSet{Any}()
    while !isempty(pending)
        x = pop!(pending)
        x in seen && continue
        push!(seen, x)
        if x isa AbstractRNG && !is_generator
            push!(watch.generators, Watch(Any[x]; is_generator = true))
        else
            note_object!(watch, pending, x)
        end
    end
    return watch
end

"Julia's own mutable objects that hold data. Others, such as files and tasks, are not followed."
const BaseData = Union{Core.Box,Base.RefValue,Threads.Atomic,AbstractDict,AbstractSet,AbstractArray}

function note_object!(watch::Watch, pending::Vector{Any}, x)
    x isa Union{Number,FritArray} && !is_users(parentmodule(typeof(x))) && return
    x isa Compiled && return push!(pending, x.f)
    x isa Type && return note_type!(watch, pending, x)
    x isa Storage && return note_array!(watch, pending, x)
    type = typeof(x)
    ismutable(x) && moduleroot(parentmodule(type)) in (Base, Core) && !(x isa BaseData) && return
    push!(pending, type)
    for i in 1:nfields(x)
        value = content_of(x, i)
        isconst(type, i) || push!(watch.slots, Slot(x, i, value))
        push!(pending, value)
    end
    return
end

function note_array!(watch::Watch, pending::Vector{Any}, x)
    push!(watch.snapshots, Snapshot(x, copy(x)))
    isbitstype(eltype(x)) && return push!(pending, eltype(x))
    for i in 1:length(x)::Int
        isassigned(x, i) && push!(pending, x[i])
    end
    return
end

"The methods that call an instance of the type, and the constructors of a type of the user's."
function note_type!(watch::Watch, pending::Vector{Any}, type)
    body = Base.unwrap_unionall(type)
    body isa DataType && !isabstracttype(body) || return
    wrapper = body.name.wrapper
    if is_users(parentmodule(body))
        note_methods!(watch, pending, Type{<:wrapper})
    elseif !(wrapper <: Function)
        return
    end
    return note_methods!(watch, pending, wrapper)
end

function note_methods!(watch::Watch, pending::Vector{Any}, callable)
    for match in Base._methods_by_ftype(Tuple{callable,Vararg{Any}}, -1, world_age())::Vector
        method = (match::Core.MethodMatch).method
        is_users(method.module) || continue
        push!(watch.definitions, method)
        isdefined(method, :source) && note_code!(watch, pending, Base.uncompressed_ir(method).code)
    end
    return
end

"`Settings.rate` is lowered to a module and a symbol, so each symbol is tried in each module."
function note_code!(watch::Watch, pending::Vector{Any}, code::Vector{Any})
    parts, modules, symbols = copy(code), Module[], Symbol[]
    function note_global!(scope::Module, name::Symbol)
        value = content_of(scope, name)
        value === Unset() && return
        isconst(scope, name) ? push!(watch.definitions, value) :
                               push!(watch.slots, Slot(scope, name, value))
        value isa Module || return push!(pending, value)
        is_users(value) && !(value in modules) && push!(modules, value)
    end
    while !isempty(parts)
        part = pop!(parts)
        part isa Expr && append!(parts, part.args)
        part isa Core.ReturnNode && isdefined(part, :val) && push!(parts, part.val)
        part isa Core.GotoIfNot && push!(parts, part.cond)
        part isa QuoteNode && part.value isa Symbol && push!(symbols, part.value)
        part isa GlobalRef && note_global!(part.mod, part.name)
    end
    for scope in modules, name in symbols
        note_global!(scope, name)
    end
    return
end

"Whether a module is Julia's own, or a part of this package."
function is_builtin(scope::Module)
    top = moduleroot(scope)
    top === parentmodule(Runtime) && return scope !== top # which has the sample workload
    return top in (Base, Core, Core.Compiler) || lies_in(top, [Sys.STDLIB, EXTENSIONS])
end

const EXTENSIONS = pkgdir(Runtime, "ext")

function lies_in(top::Module, folders::Vector{String})
    path = pathof(top)
    return path !== nothing && any(folder -> startswith(path, folder), folders)
end

"Whether a module is the user's. A package is if it is being developed, and not just installed."
is_users(scope::Module) =
    !is_builtin(scope) && !lies_in(moduleroot(scope), joinpath.(DEPOT_PATH, "packages"))

"Whether a trace would find everything as it was."
function is_current(watch::Watch)
    all(is_unchanged, watch.slots) && all(is_unchanged, watch.snapshots) || return false
    return world_age() <= (@atomic :monotonic watch.world) || has_same_definitions!(watch)
end

"Any definition begins a new world, so most leave these as they were."
@noinline function has_same_definitions!(watch::Watch)
    (@atomic watch.world) == 0 && return false
    old, new = watch.definitions, Watch(watch.roots).definitions
    are_same = length(old) == length(new) && all(i -> old[i] === new[i], eachindex(old))
    @atomic watch.world = are_same ? world_age() : UInt(0)
    return are_same
end

"Whether it is unlikely to be current again. A variable, unlike these, often changes back."
is_obsolete(watch::Watch) = (@atomic watch.world) == 0 || !all(is_unchanged, watch.snapshots)

has_drawn(watch::Watch) = random_state() != watch.random_state || !all(is_current, watch.generators)

"Stops watching the slots that have been given a value for which `predicate` holds."
function forget_changes!(predicate, watch::Watch)
    filter!(watch.slots) do slot
        is_unchanged(slot) || !predicate(content_of(slot.holder, slot.key))
    end
    return watch
end
