# Tracing a call, and planning how later ones are made.

struct Recording
    trace::Trace
    plan::Plan
    objects::Vector{Any} # of the arguments
    outputs::Vector{Value}
    updates::Vector{Pair{Value,Value}} # for each input that is updated, in order
end

Base.close(recording::Recording) = close(recording.trace)

Runtime.Call(recording::Recording) = gather!(Call(recording.objects), recording.plan)

function origin_of(leaf)
    leaf isa Number && return NUMBER
    return leaf isa FritArray && contents(leaf).source === nothing ? RESIDENT : HOST
end

"A number goes as a host number, which is at home on any device."
function stand_in(leaf)
    if leaf isa AbstractArray
        refuse_foreign_argument(leaf)
        return like(leaf, input(eltype(leaf), size_of(leaf)))
    end
    leaf isa TracedScalar && throw(TraceError(STALE))
    wide = leaf isa Integer ? Int64 : leaf isa Complex ? ComplexF64 : Float64
    number = as_type(wide, number_input(wide))
    return as_number(as_type(typeof(leaf), number))
end

"The device of the first array that is on one. The library refuses a mixture."
function common_device(objects::Vector{Any})
    for x in objects
        is_resident(x) && return contents(underlying(x)).device
    end
    return device_named("cpu")
end

"The objects of a tree that was rebuilt from `layout`, in the order of `flatten`."
function objects_of(layout::Layout, tree)
    objects = Any[]
    (layout.kind == LEAF || layout.is_mutable) && push!(objects, tree)
    for (i, child) in enumerate(layout.children)
        key = child_key(layout, i)
        append!(objects, objects_of(child, layout.kind == FIELDS ? field(tree, i) : tree[key]))
    end
    return objects
end

"Puts a tree together from its `objects`, among which it replaces the containers. Ties hold."
function rebuild_tied!(objects::Vector{Any}, layout::Layout, ties::Vector{Tie})
    sources, count = Dict{Int,Int}(tie.place => tie.source for tie in ties), 0
    function rebuilt(layout::Layout)
        layout.kind == STATIC && return layout.data
        place = layout.kind == LEAF || layout.is_mutable ? (count += 1) : 0
        layout.kind == LEAF && return objects[place]
        x = Runtime.rebuild(layout, Any[rebuilt(child) for child in layout.children])
        return place == 0 ? x : objects[place] = haskey(sources, place) ? objects[sources[place]] : x
    end
    return rebuilt(layout)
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

object_count(layout::Layout) =
    sum(object_count, layout.children; init = Int(layout.kind == LEAF || layout.is_mutable))

"The range of objects that each argument has, or none if the program is to stand alone."
function argument_scopes(trace::Trace, f, layout::Layout)
    trace.freezes && return UnitRange{Int}[]
    parts = layout.children
    f === apply && (parts = Layout[parts[1]; parts[2].children; parts[3].children])
    scopes, stop = UnitRange{Int}[], 0
    for part in parts
        push!(scopes, stop+1:(stop += object_count(part)))
    end
    return scopes
end

"""
Traces `f(arguments...)`. The plain numbers that `flatten` finds are inputs, and others are static.
The caller closes the recording.
"""
function record(f, arguments::Tuple, numbers::Type; reach::Role = OPEN, options...)
    trace = Trace(; options...)
    try
        return tracing(() -> record!(trace, f, flatten(arguments, numbers; reach)), trace)
    catch
        close(trace)
        rethrow()
    end
end

function record!(trace::Trace, f, flat::Flat)
    scopes = argument_scopes(trace, f, flat.layout)
    ties = ties_among(flat.objects, scopes)
    places = Int[i for (i, x) in enumerate(flat.objects) if kind_of(x, Element) == LEAF]
    sources = setdiff(places, Int[tie.place for tie in ties])
    objects = copy(flat.objects)
    for i in sources
        objects[i] = stand_in(flat.objects[i])
    end
    arguments = rebuild_tied!(tie!(objects, ties), flat.layout, ties)
    snapshots = Vector{Pair{Any,Any}}[snapshot(x) for x in objects]
    result = f(arguments...)
    assignments = assignments_since(snapshots, objects)

    # An argument or a captured array that is returned is that very object, as in Julia.
    whole = Base.IdSet{Any}(objects)
    results = flatten((result, (entry.second for entry in assignments)...), Union{}; whole)
    reversed = reverse(results.leaves)
    result_ties = Tie[tie for tie in ties_among(reversed) if tie.is_transposed]
    for tie in result_ties
        reversed[tie.place] = reversed[tie.source]
    end
    leaves, fresh, outputs = reverse(reversed), Any[], Value[]
    for leaf in leaves
        leaf in whole && continue
        value = Value(leaf)
        push!(whole, leaf)
        haskey(trace.bindings, leaf) || (push!(fresh, leaf); push!(outputs, value))
    end
    everything = Any[objects; trace.captured; fresh]
    positions = IdDict{Any,Int}(x => i for (i, x) in enumerate(everything))

    originals = Any[flat.objects; trace.captured]
    append!(sources, length(objects)+1:length(originals))
    inputs, updates = Input[], Pair{Value,Value}[]
    for (i, value) in zip(sources, trace.inputs)
        x = everything[i]
        is_updated = x isa FritArray && is_changed(binding(underlying(x)))
        is_updated && push!(updates, value => Value(x))
        push!(inputs, Input(i, origin_of(originals[i]), is_updated))
    end
    containers = setdiff(eachindex(objects), places, Int[tie.place for tie in ties])
    plan = Plan(flat.layout, scopes, ties, containers, trace.captured, common_device(originals), inputs,
                Output[Output(leaf, value) for (leaf, value) in zip(fresh, outputs)],
                sum(bytes_of, outputs; init = 0),
                Assignment[entry.first for entry in assignments], results.layout,
                Int[positions[leaf] for leaf in leaves], result_ties, trace.host_calls)
    return Recording(trace, plan, flat.objects, outputs, updates)
end

"""
Records a call with its floats and integers as inputs. If the function needs to know an integer, as
a size or a bound, it is traced again with the integers as constants. If it then needs to know a
float, so are the floats in structs, which are often the settings of a layer.
"""
function record_call(f, arguments::Tuple; options...)
    count(numbers; reach = OPEN) = length(flatten(arguments, numbers; reach).leaves)
    numbers = Union{Inexact,Signed,Unsigned}
    if count(numbers) > count(Inexact)
        try
            return record(f, arguments, numbers; options...)
        catch error
            error isa InterruptException && rethrow()
        end
    end
    try
        return record(f, arguments, Inexact; options...)
    catch error
        error isa TraceError && count(Inexact; reach = ITEM) < count(Inexact) || rethrow()
    end
    return record(f, arguments, Inexact; reach = ITEM, options...)
end

"The static parts of a tree, and the types of its containers, which may be callable."
function static_parts!(parts::Vector{Any}, layout::Layout)
    layout.kind == LEAF || push!(parts, layout.kind == STATIC ? layout.data : layout.type)
    for child in layout.children
        static_parts!(parts, child)
    end
    return parts
end

holds_traced(tree) =
    any(x -> x isa TracedScalar || x isa FritArray && !is_resident(x), leaves(tree))

"Records a call whose program will run again, and gives a `Watch` of what else it may have read."
function record_to_keep(call::Tuple; options...)
    watch = Watch(static_parts!(Any[], flatten(call, Element).layout))
    recording = record_call(apply, call; options...)
    if has_drawn(watch)
        close(recording)
        throw(TraceError("numbers from `rand` would be constants, the same at every call; " *
                         RANDOM_ADVICE))
    end
    # An inner function that assigns to a name of the enclosing one has used it as its own.
    return recording, forget_changes!(holds_traced, watch)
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
        return perform!(Call(recording), recording.plan, recording)
    finally
        close(recording)
    end
end

"Traces a call and runs it, outside any trace that is in progress."
run_once(f, arguments::Tuple, numbers::Type) = run_once(record(f, arguments, numbers))
