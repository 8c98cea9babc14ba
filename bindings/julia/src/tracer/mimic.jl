# Traced numbers in fields of concrete types, such as `a::Float32`, which cannot hold them.
#
# A mimic takes the place of such a struct. Julia would not dispatch on it as on the original, so a
# method that is given one is chosen by the original's type, and its lowered code is interpreted.
# So is one that is given a traced number. Julia's and Frit's own methods run as usual.

"Stands for a `T` with these fields. It is a `Function` because a `T` may be, as a closure is."
struct Mimic{T,F<:NamedTuple} <: Function
    fields::F
end

function Mimic(T::DataType, parts::Vector{Any})
    fields = NamedTuple{fieldnames(T)}((parts...,))
    return Mimic{T,typeof(fields)}(fields)
end

field(x::Mimic, key) = getfield(getfield(x, :fields), key)

Base.getproperty(x::Mimic, name::Symbol) = field(x, name)
Base.propertynames(x::Mimic) = keys(getfield(x, :fields))
(x::Mimic)(arguments...; keywords...) = Interpreted(x)(arguments...; keywords...)

"A function that takes mimics, whoever calls it."
struct Interpreted <: Function
    f::Any
end

function (g::Interpreted)(arguments...; keywords...)
    prefix = isempty(keywords) ? Any[] : Any[Core.kwcall, values(keywords)]
    return dispatch(Any[prefix..., g.f, arguments...])
end

"As `unflatten!`, with a mimic for each struct whose type cannot hold its parts."
function mimic!(layout::Layout, reversed::Vector{Any})
    isempty(layout.children) && return Runtime.unflatten!(layout, reversed)
    parts = Any[mimic!(child, reversed) for child in layout.children]
    try
        return Runtime.rebuild(layout, parts)
    catch error
        error isa TraceError || rethrow()
        return Mimic(layout.type, parts)
    end
end

function holds_mimic(x, seen::Base.IdSet{Any} = Base.IdSet{Any}())
    x isa Mimic && return true
    x isa Union{Number,AbstractArray{<:Number},Type,Module,Task,Compiled} && return false
    x in seen ? (return false) : push!(seen, x)
    if x isa Union{Array,Dict}
        return any(i -> (x isa Dict || isassigned(x, i)) && holds_mimic(x[i], seen), keys(x))
    end
    return any(i -> isdefined(x, i) && holds_mimic(getfield(x, i), seen), 1:nfields(x))
end

"The type that a value would have without mimics."
function original_type(T)
    T isa DataType && !isempty(T.parameters) || return T
    T <: Mimic && return T.parameters[1]
    parameters = Any[original_type(parameter) for parameter in T.parameters]
    return all(splat(===), zip(parameters, T.parameters)) ? T : T.name.wrapper{parameters...}
end

original_type_of(x) = plain_type(original_type(Core.Typeof(x)))

"Makes a call, which lists the function and then its arguments."
function dispatch(call::Vector{Any})
    f, arguments = call[1], call[2:end]
    any(x -> x isa TracedScalar || holds_mimic(x), call) || return f(arguments...)
    f isa Core.Builtin && return call_builtin(f, arguments)
    match = Base._which(Tuple{map(original_type_of, call)...}; raise = false)
    if match === nothing || is_builtin(match.method.module)
        is_callback(x) = x isa Function && !is_builtin(parentmodule(typeof(x)))
        return f((is_callback(x) ? Interpreted(x) : x for x in arguments)...)
    end
    return interpret(match, call)
end

function call_builtin(f, arguments::Vector{Any})
    if f === Core._apply_iterate
        return dispatch(Any[arguments[2], Iterators.flatten(arguments[3:end])...])
    end
    x = arguments[1]
    f === typeof && return original_type_of(x)
    f === isa && return original_type_of(x) <: arguments[2]
    f === typeassert && original_type_of(x) <: arguments[2] && return x
    x isa Mimic && f in (getfield, isdefined, nfields) && (arguments[1] = getfield(x, :fields))
    return f(arguments...)
end

function interpret(match::Core.MethodMatch, call::Vector{Any})
    method = match.method
    code = Base.uncompressed_ir(method)
    slots, results = similar(call, length(code.slotnames)), similar(call, length(code.code))
    fixed = method.nargs - method.isva
    copyto!(slots, call[1:fixed])
    method.isva && (slots[method.nargs] = (call[fixed+1:end]...,))

    function evaluate(x)
        x isa Core.SSAValue && return results[x.id]
        x isa Core.SlotNumber && return slots[x.id]
        x isa GlobalRef && return getglobal(x.mod, x.name)
        x isa QuoteNode && return x.value
        x isa Expr || return x
        x.head === :(=) && x.args[1] isa Core.SlotNumber &&
            return slots[x.args[1].id] = evaluate(x.args[2])
        x.head === :static_parameter && return match.sparams[x.args[1]]
        x.head === :boundscheck && return true
        x.head in (:meta, :inbounds, :inline, :noinline, :loopinfo) && return nothing
        x.head in (:call, :new) || throw(TraceError("`$(method.name)` has a `$(x.head)` in it"))
        parts = Any[evaluate(part) for part in x.args]
        x.head === :call && return dispatch(parts)
        type = popfirst!(parts)
        return fits(type, parts) ? new_struct(type, parts) : Mimic(type, parts)
    end

    position = 1
    while !(code.code[position] isa Core.ReturnNode)
        statement = code.code[position]
        if statement isa Core.GotoNode
            position = statement.label
        elseif statement isa Core.GotoIfNot
            position = evaluate(statement.cond) ? position + 1 : statement.dest
        else
            results[position] = evaluate(statement)
            position += 1
        end
    end
    return evaluate(code.code[position].val)
end
