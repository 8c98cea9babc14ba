# Files: arrays as safetensors, and functions as graph files and native libraries.

export export_library, load, load_graph, save, save_graph

"The path of each leaf, as in `layers.0.weight`. Positions count from 0, as other languages' do."
function leaf_names(layout::Layout, path::Vector{String} = String[])
    layout.kind == LEAF && return [isempty(path) ? "array" : join(path, '.')]
    names = String[]
    for (i, child) in enumerate(layout.children)
        key = child_key(layout, i)
        label = layout.kind != ENTRIES && key isa Int ? key - 1 : key
        append!(names, leaf_names(child, [path; string(label)]))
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
    flat = flatten(tree, Element)
    with_archive(@c frit_archive_new()::Ptr{Cvoid}) do archive
        for (name, leaf) in zip(leaf_names(flat.layout), flat.leaves)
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
the file must have exactly its arrays, by name, type and size.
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
    arrays, flat = load(path), flatten(like, Element)
    names = leaf_names(flat.layout)
    for name in symdiff(names, keys(arrays))
        problem = name in names ? "lacks the" : "has an extra"
        throw(ArgumentError("$path $problem array \"$name\""))
    end
    leaves = Any[]
    for (name, leaf) in zip(names, flat.leaves)
        array = arrays[name]
        size(array) == size(leaf) && eltype(array) == eltype(leaf) || throw(ArgumentError(
            "$path has \"$name\" as a $(summary(array)), not a $(summary(leaf))"))
        push!(leaves, leaf isa FritArray ? to_device(array, device(leaf)) :
                      leaf isa Number ? array[] : Array(array))
    end
    return unflatten(flat.layout, leaves)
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
    with_recording((xs...) -> f(xs...), arguments; freezes = true) do recording
        isempty(recording.plan.assignments) || throw(TraceError(
            "a saved function may change the arrays in its arguments, but not replace a field"))
        graph = finish!(recording)
        layouts = recording.plan.arguments.children[2].children
        parameters = parameter_names(f, length(layouts))
        names = [leaf_names(layout, [name]) for (layout, name) in zip(layouts, parameters)]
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
    Frit.export_library(path, f, args...; name, target = "cpu")

Compiles `f` into a `.so`, `.a` or `.o` that needs neither frit nor Julia, and writes its C header.
The arrays that `f` holds or captures become constants.
"""
function export_library(path::AbstractString, f, arguments...; name = nothing, target = "cpu")
    with_frozen(f, arguments) do recording
        with_options(target) do options
            check(@long frit_export(recording.trace.graph::Ptr{Cvoid}, options::Ptr{Cvoid},
                                    path::Cstring, something(name, C_NULL)::Cstring)::Cint)
        end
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
