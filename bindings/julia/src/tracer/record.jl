# Tracing a call, and planning how later ones are made.

struct Recording
    trace::Trace
    plan::Plan
    objects::Vector{Any} # of the arguments
    outputs::Vector{Value}
    updates::Vector{Pair{Value,Value}} # for each input that is updated, in order
end

Base.close(recording::Recording) = close(recording.trace)

function origin_of(leaf)
    leaf isa Number && return NUMBER
    return leaf isa FritArray && contents(leaf).source === nothing ? RESIDENT : HOST
end

"A number goes as a host number, which is at home on any device."
function stand_in(leaf)
    leaf isa AbstractArray && return as_array(input(eltype(leaf), size_of(leaf)))
    leaf isa TracedNumber && throw(TraceError(STALE))
    wide = leaf isa Integer ? Int64 : Float64
    number = as_type(wide, @op frit_number_input(graph()::Ptr{Cvoid}, wide::DType))
    return as_number(as_type(typeof(leaf), number))
end

"The device of the first array that is on one. The library refuses a mixture."
function common_device(objects::Vector{Any})
    for x in objects
        is_resident(x) && return contents(root(x)).device
    end
    return device_named("cpu")
end

"The objects of a tree that was rebuilt from `layout`, in the order of `flatten`."
function objects_of(layout::Layout, tree)
    objects = Any[]
    (layout.kind == LEAF || layout.is_mutable) && push!(objects, tree)
    for (i, child) in enumerate(layout.children)
        key = child_key(layout, i)
        append!(objects, objects_of(child, layout.kind == FIELDS ? getfield(tree, i) : tree[key]))
    end
    return objects
end

"The children of a mutable container by key, or none for a leaf."
function snapshot(x)
    kind = kind_of(x, Element)
    kind == LEAF && return Pair{Any,Any}[]
    labels = kind == ENTRIES ? keys(x) : 1:(kind == FIELDS ? nfields(x) : length(x))
    return Pair{Any,Any}[label => child for (label, child) in zip(labels, children(kind, x))]
end

"What has been put in the containers among `objects` since their snapshots."
function assignments_since(snapshots::Vector{Vector{Pair{Any,Any}}}, objects::Vector{Any})
    found = Pair{Assignment,Any}[]
    for (i, before) in enumerate(snapshots)
        after = Dict{Any,Any}(snapshot(objects[i]))
        length(after) == length(before) && all(entry -> haskey(after, entry.first), before) ||
            throw(TraceError("a traced function cannot add to, or remove from, a " *
                             "$(nameof(typeof(objects[i]))) in its arguments; return a new one"))
        for (key, old) in before
            after[key] === old || push!(found, Assignment(i, key) => after[key])
        end
    end
    return found
end

function Output(leaf, value::Value)
    T, size = element_type(value), size_of(value)
    return Output(leaf isa Number ? T : array_type(T, size), leaf isa Number, size)
end

bytes_of(value::Value) = prod(size_of(value)) * sizeof(element_type(value))

"""
Traces `f(arguments...)`. Plain numbers of the type `numbers` are inputs, and others are static. The
caller closes the recording.
"""
function record(f, arguments::Tuple, numbers::Type; options...)
    trace = Trace(; options...)
    try
        return tracing(() -> record!(trace, f, flatten(arguments, numbers)), trace)
    catch
        close(trace)
        rethrow()
    end
end

function record!(trace::Trace, f, flat::Flat)
    arguments = unflatten(flat.layout, Any[stand_in(leaf) for leaf in flat.leaves])
    objects = objects_of(flat.layout, arguments)
    snapshots = Vector{Pair{Any,Any}}[snapshot(x) for x in objects]
    result = f(arguments...)
    assignments = assignments_since(snapshots, objects)

    # An argument or a captured array that is returned is that very object, as in Julia.
    whole = Base.IdSet{Any}(x for x in objects if !(x isa Number))
    results = flatten((result, (entry.second for entry in assignments)...), Union{}, whole)
    fresh, outputs = Any[], Value[]
    for leaf in results.leaves
        leaf in whole && continue
        value = Value(leaf)
        push!(whole, leaf)
        haskey(trace.bindings, leaf) || (push!(fresh, leaf); push!(outputs, value))
    end
    everything = Any[objects; trace.captured; fresh]
    positions = IdDict{Any,Int}(x => i for (i, x) in enumerate(everything))

    originals = Any[flat.objects; trace.captured]
    inputs, updates = Input[], Pair{Value,Value}[]
    for (i, original) in enumerate(originals)
        x = everything[i]
        x isa Union{FritArray,TracedNumber} || continue
        is_updated = x isa FritArray && is_changed(binding(x))
        is_updated && push!(updates, binding(x).initial => binding(x).value)
        push!(inputs, Input(i, origin_of(original), is_updated))
    end
    plan = Plan(flat.layout, trace.captured, common_device(originals), inputs,
                Output[Output(leaf, value) for (leaf, value) in zip(fresh, outputs)],
                sum(bytes_of, outputs; init = 0),
                Assignment[entry.first for entry in assignments], results.layout,
                Int[positions[leaf] for leaf in results.leaves])
    return Recording(trace, plan, flat.objects, outputs, updates)
end

"""
Records a call with its floats and integers as inputs. If the function needs to know an integer, as
a size or a bound, it is traced again with the integers as constants.
"""
function record_call(f, arguments::Tuple; options...)
    numbers = Union{AbstractFloat,Signed,Unsigned}
    if any(leaf -> leaf isa Integer, flatten(arguments, numbers).leaves)
        try
            return record(f, arguments, numbers; options...)
        catch error
            error isa InterruptException && rethrow()
        end
    end
    return record(f, arguments, AbstractFloat; options...)
end

"Gives the graph its results and updates, so that it can be compiled."
function finish!(recording::Recording)
    graph = recording.trace.graph
    for value in recording.outputs
        @c frit_output(graph::Ptr{Cvoid}, value::Value)::Cvoid
    end
    for (input, value) in recording.updates
        @c frit_update(input::Value, value::Value)::Cvoid
    end
    check(@c frit_graph_status(graph::Ptr{Cvoid})::Cint)
    return graph
end

"Evaluates the graph, for which the library keeps recent programs."
function run!(call::Call, recording::Recording)
    values = Value[recording.outputs; last.(recording.updates)]
    results = make_room!(call.results, length(values))
    status = @long frit_evaluate(
        recording.trace.graph::Ptr{Cvoid}, call.buffers::Ptr{Buffer}, length(call.buffers)::Cint,
        values::Values, results::Ptr{Buffer})::Cint
    status == 0 || return status
    position = length(recording.outputs)
    for (i, input) in enumerate(recording.plan.inputs)
        input.is_updated || continue
        position += 1
        call.buffers[i], results[position] = results[position], call.buffers[i]
        input.origin == RESIDENT && (contents(call.objects[input.object]).buffer = call.buffers[i])
    end
    return status
end

function run_once(recording::Recording)
    try
        return perform!(Call(recording.objects), recording.plan, recording)
    finally
        close(recording)
    end
end

"Traces a call and runs it, outside any trace that is in progress."
run_once(f, arguments::Tuple, numbers::Type) = run_once(record(f, arguments, numbers))
