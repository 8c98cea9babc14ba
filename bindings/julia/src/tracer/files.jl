# Files: arrays as safetensors, and functions as graph files and native libraries.

export export_library, load, load_graph, save, save_graph

"""
The path of each leaf, or other wanted part, as in `layers.0.weight`. Positions count from 0, as
other languages' do.
"""
function part_names(layout::Layout, path::Vector{String} = String[],
                    is_wanted = layout -> layout.kind == LEAF)
    is_wanted(layout) && return [isempty(path) && layout.kind == LEAF ? "array" : join(path, '.')]
    names = String[]
    for (i, child) in enumerate(layout.children)
        key = child_key(layout, i)
        label = layout.kind != ENTRIES && key isa Int ? key - 1 : key
        append!(names, part_names(child, [path; string(label)], is_wanted))
    end
    return names
end

function with_archive(f, archive::Ptr{Cvoid})
    checked(archive)
    try
        return f(archive)
    finally
        @c frit_archive_free(archive::Ptr{Cvoid})::Cvoid
    end
end

"""
    Frit.save(path, x)

Writes the arrays and numbers in `x` as a safetensors file, whole or not at all.
"""
function save(path::AbstractString, tree)
    flat = flatten(tree, Element; reach = SETTING)
    with_archive(@c frit_archive_new()::Ptr{Cvoid}) do archive
        for (name, leaf) in zip(part_names(flat.layout), flat.leaves)
            array = leaf isa FritArray ? leaf : FritArray(leaf isa Number ? fill(leaf) : leaf)
            with_buffer(array) do buffer
                check(@c frit_archive_add(archive::Ptr{Cvoid}, name::Cstring, buffer::Buffer)::Cint)
            end
        end
        check(@long frit_archive_save(archive::Ptr{Cvoid}, path::Cstring)::Cint)
    end
end

"""
    Frit.load(path) -> Dict{String,FritArray}
    Frit.load(path, like)

The arrays of a safetensors file. With `like`, they are put in its containers and on its devices;
the file must have exactly its arrays, by name, type and size. What is tied in `like` stays tied.
"""
function load(path::AbstractString)
    with_archive(@long frit_archive_load(path::Cstring)::Ptr{Cvoid}) do archive
        arrays = Dict{String,FritArray}()
        for i in 0:(@c frit_archive_count(archive::Ptr{Cvoid})::Cint) - 1
            name = @c frit_archive_name(archive::Ptr{Cvoid}, i::Cint)::Cstring
            buffer = @c frit_archive_get(archive::Ptr{Cvoid}, name::Cstring)::Buffer
            arrays[unsafe_string(name)] = owning(checked(buffer))
        end
        arrays
    end
end

function load(path::AbstractString, like)
    arrays, flat = load(path), flatten(like, Element; reach = SETTING)
    names = part_names(flat.layout)
    upgrade_states!(arrays, flat)
    # A number in a field of a concrete type is often a setting, which other writers leave out.
    for name in setdiff(part_names(flatten(like, Element).layout), keys(arrays))
        throw(ArgumentError("$path lacks the array \"$name\""))
    end
    for name in setdiff(keys(arrays), names)
        throw(ArgumentError("$path has an extra array \"$name\""))
    end
    leaves = copy(flat.leaves)
    for (i, (name, leaf)) in enumerate(zip(names, flat.leaves))
        haskey(arrays, name) || continue
        array = arrays[name]
        is_half = eltype(array) <: AbstractFloat && sizeof(eltype(array)) == 2
        is_half && eltype(leaf) === Float32 && (array = Float32.(array))
        size(array) == size(leaf) && eltype(array) == eltype(leaf) || throw(ArgumentError(
            "$path has \"$name\" as a $(summary(array)), not a $(summary(leaf))"))
        leaves[i] = leaf isa FritArray ? to_device(array, device(leaf)) :
                    leaf isa Number ? array[] : Array(array)
    end
    ties = ties_among(flat.leaves)
    for (; place, source, is_transposed) in ties
        a, b = Array(arrays[names[place]]), Array(arrays[names[source]])
        isequal(a, is_transposed ? b' : b) || throw(ArgumentError(
            "$path has different values for \"$(names[source])\" and \"$(names[place])\", which " *
            "are one array in what they are loaded into; give that a copy at one of the places"))
    end
    return unflatten(flat.layout, tie!(leaves, ties))
end

"Brings the optimiser states among a file's arrays to the format of those in `like`."
function upgrade_states!(arrays::Dict{String,FritArray}, like::Flat)
    prefixes = part_names(like.layout, String[], layout -> layout.type <: OptimiserState)
    for (prefix, state) in zip(prefixes, filter(x -> x isa OptimiserState, like.objects))
        path = isempty(prefix) ? String[] : [prefix]
        names = [join([path; "arrays"; i - 1], '.') for i in eachindex(state.arrays)]
        findfirst(name -> !haskey(arrays, name), names) == length(names) || continue
        rule = flatten(state.rule, Element)
        rates = Any[haskey(arrays, name) ? Array(arrays[name])[] : rate
                    for (name, rate) in zip(part_names(rule.layout, [path; "rule"]), rule.leaves)]
        old = FritArray[arrays[name] for name in names[1:end-1]]
        new = upgraded(unflatten(rule.layout, rates), old, length(state.arrays[end]))
        merge!(arrays, Dict(zip(names, new)))
    end
end

"The names of the parameters of `f`, if it is clear which method takes `count` of them."
function parameter_names(f, count::Int)
    candidates = [method for method in methods(f) if method.nargs == count + 1 && !method.isva]
    names = length(candidates) == 1 ? Base.method_argnames(candidates[1])[2:end] : fill(:_, count)
    is_plain(name) = occursin(r"^[a-zA-Z]\w*$"a, String(name))
    return [is_plain(name) ? String(name) : "argument$i" for (i, name) in enumerate(names)]
end

"Calls `action` on the recording of a function that is to stand alone, with its weights in it."
function with_frozen(action, f, arguments::Tuple)
    f isa Compiled && return with_frozen(action, f.f, arguments)
    with_recording((xs...) -> f(xs...), arguments; freezes = true) do recording, _
        isempty(recording.plan.assignments) || throw(TraceError(
            "a saved function may change the arrays in its arguments, but not replace a field"))
        graph = finish!(recording)
        layouts = recording.plan.arguments.children[2].children
        parameters = parameter_names(f, length(layouts))
        names = [part_names(layout, [name]) for (layout, name) in zip(layouts, parameters)]
        for (i, name) in enumerate(Iterators.flatten(names))
            @c frit_graph_set_argument_name(graph::Ptr{Cvoid}, (i - 1)::Cint, name::Cstring)::Cvoid
        end
        if f isa Function && !is_closure(f)
            @c frit_graph_set_name(graph::Ptr{Cvoid}, nameof(f)::Cstring)::Cvoid
        end
        action(recording)
    end
end

"""
    Frit.save_graph(path, f, args...)

Writes `f`, traced on arguments like these, as a graph file for the `frit` command and the other
bindings. The arrays that `f` holds or captures become constants.
"""
function save_graph(path::AbstractString, f, arguments...)
    with_frozen(f, arguments) do recording
        check(@c frit_graph_save(recording.trace.graph::Ptr{Cvoid}, path::Cstring)::Cint)
    end
end

"""
    Frit.export_library(path, f, args...; name, target = "cpu", flush_subnormals = false)
    Frit.export_library(path, name => (f, args...), others...; target, flush_subnormals)

Compiles `f` into a `.so`, `.a` or `.o` that needs neither frit nor Julia, and writes its C header.
The arrays that `f` holds or captures become constants, which several functions share.
"""
function export_library(path::AbstractString, f, arguments...; name = nothing, target = "cpu",
                        flush_subnormals::Bool = flushes(f))
    return export_library(path, name => (f, arguments...); target, flush_subnormals)
end

const NamedCall = Pair{<:Union{AbstractString,Symbol,Nothing},<:Tuple}

function export_library(path::AbstractString, call::NamedCall, others::NamedCall...; target = "cpu",
                        flush_subnormals::Bool = all(flushes ∘ first ∘ last, (call, others...)))
    handle = with_options(target, flush_subnormals) do options
        checked(@c frit_library_new(options::Ptr{Cvoid})::Ptr{Cvoid})
    end
    try
        for (name, (f, arguments...)) in (call, others...)
            with_frozen(f, arguments) do recording
                check(@long frit_library_add(handle::Ptr{Cvoid}, recording.trace.graph::Ptr{Cvoid},
                                             something(name, C_NULL)::Cstring)::Cint)
            end
        end
        check(@long frit_library_save(handle::Ptr{Cvoid}, path::Cstring)::Cint)
    finally
        @c frit_library_free(handle::Ptr{Cvoid})::Cvoid
    end
end

"What [`load_graph`](@ref) gives."
mutable struct GraphFunction <: Function
    const handle::Ptr{Cvoid}
end

free(f::GraphFunction) = @c frit_graph_free(f.handle::Ptr{Cvoid})::Cvoid
is_opaque(::GraphFunction) = true
Base.deepcopy_internal(f::GraphFunction, ::IdDict) = f # which never changes

"""
    Frit.load_graph(path)

A graph file as a function of arrays and numbers, which returns a tuple of arrays. It can be traced
and differentiated.
"""
load_graph(path::AbstractString) =
    finalizer(free, GraphFunction(checked(@c frit_graph_load(path::Cstring)::Ptr{Cvoid})))

function (f::GraphFunction)(arguments::Operand...)
    active_trace() === nothing && return jit(f, arguments...)
    before = Value[x isa Number ? as_weak(x) : x for x in arguments]
    after = copy(before)
    results = Vector{Value}(undef, @c frit_graph_result_count(f.handle::Ptr{Cvoid})::Cint)
    GC.@preserve f @op frit_graph_call(
        graph()::Ptr{Cvoid}, f.handle::Ptr{Cvoid}, after::Values,
        results::Values)::Cvoid
    for (x, old, new) in zip(arguments, before, after)
        old === new || x isa Number || store!(x, new)
    end
    return Tuple(map(as_array, results))
end
