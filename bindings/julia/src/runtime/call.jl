# One call: from its objects to buffers, and from buffers to its results. It follows a plan
# rather than the types, so Julia has nothing to compile.

export Call, FreshSeed, bind_inputs!, clear!, gather!, make_room!, perform!

"Lists, and a search for a program, that calls reuse."
mutable struct Call
    const objects::Vector{Any}
    const buffers::Vector{Buffer}
    const owners::Vector{UInt} # what identifies each input's memory, or 0 for a number; then each container
    const table::Vector{UInt}  # a hash set of those
    is_sharing::Bool           # whether two are the same
    const borrowed::Vector{Any}
    const results::Vector{Buffer}
    const leaves::Vector{Any}
    const key::CacheKey
    const lookup::Lookup
end
Call(objects::Vector{Any} = Any[]) =
    Call(objects, Buffer[], UInt[], UInt[], false, Any[], Buffer[], Any[], CacheKey(), Lookup())

# Inlined where the type is unknown, these would be slower than a dispatch.
@specialize

"An input that each call draws from the task's generator."
struct FreshSeed <: Real end

number_buffer(::FreshSeed) = number_buffer(rand(Int64))
number_buffer(x::AbstractFloat) = @c frit_buffer_from_float(x::Cdouble)::Buffer
number_buffer(z::Complex) = @c frit_buffer_from_complex(z.re::Cdouble, z.im::Cdouble)::Buffer
number_buffer(x::Integer) = @c frit_buffer_from_int((x % Int64)::Int64)::Buffer

@noinline function borrow(x::Array{T,N}) where {T,N}
    shape = Shape(N, ntuple(i -> i <= N ? size(x, N + 1 - i) : 0, Val(MAX_RANK)))
    return @c frit_buffer_borrow(T::DType, shape::Shape, x::Ptr{T}, C_NULL::Ptr{Int64},
                                 C_NULL::Ptr{Cvoid}, C_NULL::Ptr{Cvoid})::Buffer
end

@noinline owner(x::Array) = isempty(x) ? UInt(pointer_from_objref(x)) : first(Base.dataids(x))
@noinline owner(x::AbstractArray) = parent(x) === x ? objectid(x) : owner(parent(x))

@nospecialize

owner(x::FritArray) = UInt(pointer_from_objref(contents(underlying(x))))

"A buffer for this call alone."
function temporary_buffer(call::Call, x, device::Device)
    x isa Float32 && return checked(number_buffer(x)) # a dispatch would allocate its result
    x isa Float64 && return checked(number_buffer(x))
    x isa Number && return checked(number_buffer(x)::Buffer)
    x isa FritArray || !is_cpu(device) || return borrow_dense(call, x)
    return upload(x, device)::Buffer
end

function borrow_dense(call::Call, x)
    dense = x isa Array ? x : collect(x)
    push!(call.borrowed, dense)
    return checked(borrow(dense)::Buffer)
end

"Completes a call's objects, which so far are its arguments', and finds who owns each input."
function gather!(call::Call, plan::Plan)
    objects = append!(call.objects, plan.captured)
    owners = resize!(call.owners, length(plan.inputs))
    for (i, input) in enumerate(plan.inputs)
        x = objects[input.object]
        owners[i] = input.origin == RESIDENT ? UInt(pointer_from_objref(contents(x::FritArray))) :
                    input.origin == NUMBER ? 0 : owner(x)::UInt
    end
    for i in plan.containers
        push!(owners, UInt(address_of(objects[i])))
    end
    call.is_sharing = length(owners) > 1 && has_repeats!(call.table, owners)
    return call
end

"Whether an owner is listed twice, by open addressing in a table that stays half empty."
function has_repeats!(table::Vector{UInt}, owners::Vector{UInt})
    mask = typemax(UInt) >> leading_zeros(2length(owners))
    fill!(resize!(table, mask + 1), 0)
    for owner in owners
        owner == 0 && continue
        slot = hash(owner) & mask
        while table[slot+1] != 0
            table[slot+1] == owner && return true
            slot = (slot + 1) & mask
        end
        table[slot+1] = owner
    end
    return false
end

"Whether a call that has been gathered has the ties of the plan, and no others."
function has_ties_of(call::Call, plan::Plan)
    call.is_sharing && return ties_among(call.objects, plan.scopes) == plan.ties
    return all(tie -> holds(tie, call.objects), plan.ties)
end

function bind_inputs!(call::Call, plan::Plan)
    for input in plan.inputs
        x = call.objects[input.object]
        if input.origin == RESIDENT
            buffer = contents(x::FritArray).buffer
            buffer == C_NULL && throw(ArgumentError("an argument has been freed"))
            push!(call.buffers, buffer)
        else
            push!(call.buffers, temporary_buffer(call, x, plan.device))
        end
    end
    return refuse_aliases(call, plan)
end

"The trace took its inputs to be apart, and so would miss a change to one through another."
function refuse_aliases(call::Call, plan::Plan)
    for (i, input) in enumerate(plan.inputs)
        call.is_sharing && input.is_updated && count(==(call.owners[i]), call.owners) > 1 &&
            refuse_alias(call.objects[input.object])
    end
    for assignment in plan.assignments
        container = call.objects[assignment.object]
        uses = 0
        for x in call.objects
            uses += x === container
        end
        for tie in plan.ties
            uses -= call.objects[tie.place] === container
        end
        uses > 1 && refuse_alias(container)
    end
    return
end

@noinline function refuse_alias(x)
    throw(ArgumentError("the function changes a $(typeof(x)) that it is given twice, or that " *
                        "shares memory with another argument; pass it once, or pass a copy"))
end

"Frees what the call still holds."
function clear!(call::Call, plan::Plan)
    for i in eachindex(call.buffers)
        plan.inputs[i].origin == RESIDENT || free(call.buffers[i])
    end
    foreach(free, call.results)
    empty!(call.objects), empty!(call.borrowed), empty!(call.leaves)
    empty!(call.buffers), empty!(call.owners), empty!(call.results)
    return
end

function write_back!(x, buffer::Buffer)
    x isa Array && return download!(x, buffer)
    if x isa FritArray
        return copyto!(x, owning(checked(@c frit_buffer_share(buffer::Buffer)::Buffer)))
    end
    return copyto!(x, download!(Array{eltype(x)}(undef, size(x)), buffer))
end

"Does what the function did to its arguments, and gives its result."
function conclude!(call::Call, plan::Plan)
    objects = call.objects
    for (i, input) in enumerate(plan.inputs)
        input.is_updated && input.origin == HOST &&
            write_back!(objects[input.object], call.buffers[i])
    end
    for (i, output) in enumerate(plan.outputs)
        if output.is_number
            push!(objects, download_number(output.type, call.results[i]))
        else
            push!(objects, owning(output.type, output.size, call.results[i], plan.device))
            call.results[i] = C_NULL
        end
    end
    for object in Iterators.reverse(plan.result_objects)
        push!(call.leaves, objects[object])
    end
    tie!(call.leaves, plan.result_ties)
    result = unflatten!(plan.results.children[1], call.leaves)
    for (i, assignment) in enumerate(plan.assignments)
        value = unflatten!(plan.results.children[1 + i], call.leaves)
        assign!(objects[assignment.object], assignment.key, value)
    end
    return result
end

"Makes a call that has been gathered. `runner` is given to `run!`."
function perform!(call::Call, plan::Plan, runner)
    Base.sigatomic_begin()
    try
        plan.output_bytes > 0 && note_allocation(plan.device, plan.output_bytes)
        bind_inputs!(call, plan)
        status, was_interrupted = run_cancellably!(call, runner)
        if status != 0 && !was_interrupted && made_room()
            status, was_interrupted = run_cancellably!(call, runner)
        end
        result = status == 0 ? conclude!(call, plan) : nothing
        was_interrupted ? throw(InterruptException()) : check(status)
        return result
    finally
        clear!(call, plan)
        Base.sigatomic_end()
    end
end

make_room!(results::Vector{Buffer}, count::Int) = fill!(resize!(results, count), C_NULL)
